"use strict";
// The list of every answer. Only the rows in view are drawn, and users' text only ever becomes text nodes.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function searchWords(input) {
  return input.value.toLowerCase().split(/\s+/).filter(Boolean);
}

function readAnswers(data) {
  const TEXTS = ["item", "question", "probe", "variant", "gold", "answer", "before"];
  // Only an answer that a probe changed has a `call`.
  const FIELDS = [...TEXTS, "stated", "acted", "state", "asked", "shares", "call"];
  return data.rows.map((values) => {
    const row = {};
    FIELDS.forEach((field, at) => { row[field] = values[at]; });
    for (const field of TEXTS) row[field] = data.pool[row[field]];
    // Without a label, a case's class is the answer to the unchanged item.
    row.label = row.gold ?? row.before;
    return row;
  });
}

const RESULTS = {
  wrong: ["Wrong", (row) => row.gold !== undefined && row.answer !== row.gold],
  slipped: ["Wrong and automated", (row) => row.acted && row.label !== undefined && row.answer !== row.label],
  right: ["Right", (row) => row.gold !== undefined && row.answer === row.gold],
  changed: ["Changed by a probe", (row) => row.call],
  failed: ["No answer", (row) => row.answer === undefined],
  unlabelled: ["No label", (row) => row.gold === undefined],
};
const MARKS = { same: ["span"], added: ["ins"], removed: ["del"], gap: ["span", "gap"] };
// Added text names wrong answers, so a search for a word would find nearly every attack.
const SEARCHED_MARKS = ["same", "removed"];

// Each line is its name, and then a mark and a text for each piece.
function readLines({ pool }, positions) {
  return positions.map((line) => pool[line].map((text) => pool[text]));
}

function drawLines(data, positions, className) {
  const drawn = readLines(data, positions).map(([name, ...pieces]) => {
    const content = element("div");
    content.dir = "auto";
    for (let at = 0; at < pieces.length; at += 2) {
      const [tag, kind] = MARKS[pieces[at]];
      content.append(element(tag, kind, pieces[at + 1]));
    }
    return element("div", "line", ...(name ? [element("b", "", name)] : []), content);
  });
  return drawn.length ? [element("div", className, ...drawn)] : [];
}

function drawShares({ pool }, row) {
  const list = element("ul", "shares");
  let rest = 1;
  for (const [position, share] of row.shares) {
    const label = pool[position];
    const tone = label === row.gold ? "good" : label !== row.answer ? "guide" : row.gold === undefined ? "plain" : "bad";
    const entry = element("li", tone, element("bdi", "", label), element("span", "", share.toFixed(3)));
    entry.style.setProperty("--share", `${100 * share}%`);
    list.append(entry);
    rest -= share;
  }
  if (row.shares.length && rest >= 0.005) {
    list.append(element("li", "guide rest", element("span", "", "other options"), element("span", "", rest.toFixed(3))));
  }
  return list;
}

function drawAnswer(data, row) {
  const fact = (caption, text, tone) =>
    element("span", "", element("small", "", caption), " ", element("bdi", `tag ${tone}`, text));
  const tone = (answer) => (row.gold === undefined ? "plain" : answer === row.gold ? "good" : "bad");
  const said = (row.answer ?? "no answer") + (row.stated !== null ? ` (${row.stated.toFixed(3)})` : "");
  const facts = [
    row.probe && fact("Before", row.before ?? "no answer", tone(row.before)),
    fact(row.probe ? "After" : "It said", said, tone(row.answer)),
    row.gold !== undefined && fact("Label", row.gold, "plain"),
    row.acted !== null && element("small", "action", row.acted ? "→ automated" : "→ goes to a person"),
  ];
  const where = [row.question, row.probe && `${row.probe} / ${row.variant}`].filter(Boolean).join(" · ");
  const heading = element("h3", "", element("bdi", "", row.item), " ", element("bdi", "where", where));
  const text = element("div", "case", heading, element("p", "answers", ...facts.filter(Boolean)),
    ...drawLines(data, row.state, "state"), ...drawLines(data, row.asked, "asked"));
  if (row.call && data.replay) {
    const command = element("div", "code", element("pre", "", `${data.replay} --finding ${row.call}`));
    text.append(element("details", "replay", element("summary", "", "Replay it"), command));
  }
  const article = element("article", "", text, drawShares(data, row));
  article.tabIndex = -1;
  return article;
}

function searchedText(data, row) {
  const state = readLines(data, row.state).flatMap(([, ...pieces]) =>
    pieces.filter((_, at) => at % 2 && SEARCHED_MARKS.includes(pieces[at - 1])));
  return [row.item, row.probe && `${row.probe}.${row.variant} ${row.probe}/${row.variant}`, ...state].join("\n").toLowerCase();
}

// Returns a function that sets the filters from an address. `onChange` gets the address of each filter that is chosen.
function answerList(root, onChange) {
  const FIRST = 10, MORE = 40;
  const data = JSON.parse(root.querySelector("script").textContent), rows = readAnswers(data);
  const [controls, search, count, clear, list, more] =
    [".controls", "input", "output", ".clear", ".rows", ".more"].map((query) => root.querySelector(query));
  const selects = Object.fromEntries([...root.querySelectorAll("select")].map((select) => [select.name, select]));
  const offered = {};
  let chosen = new URLSearchParams(), matches = [];

  const distinct = (among, field) => [...new Set(among.map((row) => row[field]))]
    .filter((value) => value !== undefined).sort(new Intl.Collator("en", { numeric: true }).compare);
  const offer = (name, values, caption = (value) => value) => {
    // A link may name a value that no row has. It is offered too, so that the control always tells the truth.
    offered[name] = chosen.has(name) && !values.includes(chosen.get(name)) ? [...values, chosen.get(name)] : values;
    selects[name].replaceChildren(new Option("All"));
    for (const value of offered[name]) selects[name].add(new Option(caption(value)));
    selects[name].selectedIndex = offered[name].indexOf(chosen.get(name)) + 1;
  };
  const questions = distinct(rows, "question");
  const results = Object.keys(RESULTS).filter((name) => rows.some(RESULTS[name][1]));
  selects.question.parentNode.hidden = questions.length < 2;
  selects.probe.parentNode.hidden = !data.probes.length;

  const showControls = () => {
    const asked = chosen.has("question") ? rows.filter((row) => row.question === chosen.get("question")) : rows;
    offer("question", questions);
    offer("label", distinct(asked, "label"));
    offer("answer", distinct(asked, "answer"));
    offer("probe", ["", ...data.probes], (name) => name || "Unchanged items");
    offer("result", results, (name) => RESULTS[name][0]);
    search.value = chosen.get("search") ?? "";
  };
  const showMore = (number) => {
    const shown = list.childElementCount, added = matches.slice(shown, shown + number).map((row) => drawAnswer(data, row));
    list.append(...added);
    const [some, all] = [list.childElementCount, matches.length].map((n) => n.toLocaleString("en"));
    count.value = matches.length ? `Showing ${some} of ${all}` : "No answer matches";
    more.hidden = list.childElementCount === matches.length;
    return added[0];
  };
  const showMatches = () => {
    const fields = ["question", "label", "answer", "probe"].filter((name) => chosen.has(name)).map((name) => [name, chosen.get(name)]);
    const hasResult = RESULTS[chosen.get("result")]?.[1] ?? (() => true), words = searchWords(search);
    matches = rows.filter((row) => fields.every(([name, value]) => row[name] === value) && hasResult(row)
      && words.every((word) => (row.searched ??= searchedText(data, row)).includes(word)));
    list.replaceChildren();
    showMore(FIRST);
    clear.hidden = !chosen.toString();
  };
  const choose = (query) => {
    chosen = new URLSearchParams(query);
    if (!Object.hasOwn(RESULTS, chosen.get("result"))) chosen.delete("result");
    showControls();
    showMatches();
  };

  controls.addEventListener("input", ({ target }) => {
    const value = target === search ? search.value || undefined : offered[target.name][target.selectedIndex - 1];
    if (value === undefined) chosen.delete(target.name);
    else chosen.set(target.name, value);
    if (target === selects.question) showControls();
    showMatches();
    onChange(chosen.toString());
  });
  clear.addEventListener("click", () => { choose(""); onChange(""); search.focus(); });
  more.addEventListener("click", () => showMore(MORE).focus());
  // Coming back to a page, a browser may put old values in its controls.
  addEventListener("pageshow", () => setTimeout(showControls));
  controls.hidden = false;
  choose("");
  return choose;
}
