"""The page, in a real browser."""

import shutil
import subprocess
from pathlib import Path

import pytest
from manual import shell
from studies import THESIS, Project

from .samples import CLASSES, NAME, needs

pytestmark = needs("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
UNFOLD = "document.querySelectorAll('details').forEach(part => part.open = true)"


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser, folder, tmp_path):
    """Away from the report's other files, and from the network."""
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    page.requested = []
    page.on("request", lambda request: page.requested.append(request.url))
    page.goto(Path(shutil.copy(folder / "index.html", tmp_path)).as_uri())
    yield page
    page.close()


def test_it_is_one_file_that_keeps_names_as_text(page, folder):
    assert [url for url in page.requested if not url.startswith("data:")] == [page.url]
    assert page.inner_text("h1").startswith(NAME)
    assert page.locator("script, h1 b").count() == 0
    assert page.locator("#table-classes td:first-child").all_text_contents() == CLASSES
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("img").count() == len(list(folder.glob("figures/*.png")))
    assert page.locator("table").count() == len(list(folder.glob("tables/*.tex"))) - 1
    assert page.evaluate(
        "[...document.querySelectorAll('nav a')].every(link => document.querySelector(link.hash))"
    )


def test_the_first_screen_has_the_answer_and_the_contents_stay(page):
    for title in ("Size of the gain", "Best model", "Training", "Next step"):
        assert page.locator("#verdict dt", has_text=title).bounding_box()["y"] < 700
    page.evaluate("scrollTo(0, 1500)")
    assert page.locator("nav").bounding_box()["y"] == 0


def test_every_head_is_explained_and_every_circuit_drawn(page, awkward):
    heads = {spec.head: spec for spec in awkward.specs.values()}
    assert set(page.locator("#heads dt").all_text_contents()) == set(heads)
    drawn = page.locator("#heads figcaption code").all_text_contents()
    assert set(drawn) == {head for head, spec in heads.items() if spec.is_quantum}


def test_on_a_phone_nothing_overflows_and_figures_can_be_read(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate(UNFOLD)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    # The figures' type is 8 points, at 240 pixels an inch.
    shrunk = page.evaluate("Math.min(...[...document.images].map(image => image.width / image.naturalWidth))")
    assert shrunk * 8 / 72 * 240 >= 10


def test_the_dark_theme_follows_the_system(page):
    for scheme, paper in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(20, 20, 20)")):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate("getComputedStyle(document.documentElement).backgroundColor") == paper
        assert (page.evaluate("getComputedStyle(document.images[0]).filter") == "none") == (scheme == "light")


def test_tables_and_figures_are_saved_from_the_page(page, folder):
    page.evaluate(UNFOLD)
    assert page.locator("figure a[download$='.pdf']").count() == page.locator("figure").count()
    for ending in ("csv", "tex"):
        assert page.locator(f".caption a[download$='.{ending}']").count() == page.locator("table").count()
    for name in ("verdicts.csv", "tables/best.tex", "figures/verdict.pdf", "methods.tex", "references.bib"):
        with page.expect_download() as download:
            page.locator(f"a[download='{Path(name).name}']").first.click()
        assert download.value.path().read_bytes() == (folder / name).read_bytes()


@needs("pdftotext")
def test_printing_keeps_every_table_whole(page, tmp_path):
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = "".join(
        subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], text=True).split()
    )
    assert page.locator("details:not([open]) table").count() > 8
    for table in page.locator("table").all():
        for cell in table.locator("tbody tr:last-child td").all_text_contents()[1:]:
            assert "".join(cell.split()) in printed


@pytest.mark.slow
def test_a_real_failure_is_on_the_page_and_the_pages_command_repeats_its_numbers(browser, tmp_path):
    grid = '[grid]\nheads = ["classical", "encoding-only", "ry"]\nqubits = 2\nseeds = 2\n'
    project = Project.create(tmp_path / "first", f"{grid}{THESIS}epochs = 2\nlearning_rate = [0.01, 1e30]\n")
    project.qtl("run", "--seeds", 3, "--cluster", "none", "--workers", 1, status=1)
    page = browser.new_page(offline=True)
    page.goto(next(project.out.glob("reports/*/index.html")).as_uri())
    assert "Failed: 9 runs" in page.inner_text("#verdict")
    assert "NaN" in page.text_content("#table-failures")
    command, tables = page.inner_text("#command"), page.locator("#table-verdicts, #table-overall")
    numbers = tables.all_text_contents()

    shutil.rmtree(project.out)
    shell([f"{command} --cluster none --workers 1 || test $? = 1"], project.folder)
    page.reload()
    assert tables.all_text_contents() == numbers
