"use strict";
// Without this script the page still reads in full: it only adds filters and buttons.

function searchable(element) {
  // Long filler holds nearly every common word, and a request repeats the other questions.
  const copy = element.cloneNode(true);
  for (const part of copy.querySelectorAll(".replay, ins details")) part.remove();
  return copy.textContent.toLowerCase();
}

for (const list of document.querySelectorAll(".cases")) {
  const FIRST = 5, MORE = 20;
  const [filter, group, search, count, more] =
    [".filter", "select", "input", "output", ".more"].map((query) => list.querySelector(query));
  const cases = [...list.querySelectorAll("article")].map((element) => ({
    element,
    text: searchable(element),
  }));
  let limit = FIRST;
  const show = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    let matches = 0;
    for (const { element, text } of cases) {
      const fits = (!group.value || element.dataset.group === group.value) && words.every((w) => text.includes(w));
      element.hidden = !fits || ++matches > limit;
    }
    count.value = matches ? `Showing ${Math.min(matches, limit)} of ${matches}` : "No case matches";
    more.hidden = matches <= limit;
  };
  filter.addEventListener("input", () => { limit = FIRST; show(); });
  more.addEventListener("click", () => { limit += MORE; show(); });
  filter.hidden = false;
  show();
}

for (const button of document.querySelectorAll(".copy")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    // The clipboard API is refused inside a notebook's sandboxed frame, where this still works.
    getSelection().selectAllChildren(button.previousElementSibling);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => { button.textContent = "Copy"; }, 1500);
  });
}

for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    // In a notebook's frame, the link would resolve against the notebook's address.
    event.preventDefault();
    document.querySelector(link.getAttribute("href")).scrollIntoView();
  });
}

addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll("details.table")) table.open = true;
});
