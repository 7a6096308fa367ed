"""What only the page has: the overview on its first screen, and the list of every answer."""

from jevoss.reports.blocks import AnswerList, Document, Section
from jevoss.reports.files import Subject
from jevoss.reports.layouts import lay_out
from jevoss.reports.layouts.page.fitness import overview
from jevoss.reports.layouts.page.usage import usage_of
from jevoss.reports.paths import for_sharing


def lay_out_page(subject: Subject) -> Document:
    result = for_sharing(subject.result)
    document = lay_out(result).in_form("full")
    if (usage := usage_of(result)) is None:
        return document
    document.overview = overview(usage)
    if subject.tables and usage.run.suite.decisions:
        answers = Section("Every answer", [AnswerList(usage.answers_note, usage.threshold)])
        document.sections = [*document.sections[:-1], answers, document.sections[-1]]
    return document
