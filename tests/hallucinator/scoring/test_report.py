import pytest
from bs4 import BeautifulSoup

from hallucinator import InputError
from hallucinator.scoring.report import write_report
from hallucinator.scoring.scores import score
from tests.hallucinator.scoring.conftest import filed, photos
from tests.helpers import b64, encoded, picture

MARKUP = '<script>"&\udc80'


@pytest.fixture(scope="module")
def scores(plain):
    classes = {f"c{n}": photos(n, 4, 3) for n in range(24)} | {MARKUP[:-1]: photos(25, 4, 3)}
    scores = score(plain, filed(**classes), curve=True)
    scores["mistakes"][0] |= {"path": MARKUP, "label": MARKUP[:-1]}
    scores["mistakes"][1]["path"] = None
    return scores


def test_the_page_stands_alone_with_the_worst_photos_and_escaped_names(scores, tmp_path):
    asked, jpeg = [], encoded(picture(), "JPEG")
    write_report(path := tmp_path / "score.html", scores, lambda paths: asked.extend(paths) or {MARKUP: jpeg})
    page = BeautifulSoup(path.read_text("utf-8"), "html.parser")
    assert asked[0] == MARKUP
    assert None not in asked
    assert not page.find("script")
    assert all((tag.get("src") or tag["href"]).startswith("data:") for tag in page.select("[src], [href]"))
    assert [tag["src"] for tag in page.select(".photos img")] == ["data:image/jpeg;base64," + b64(jpeg)]
    assert len(page.select(".matrix tr")) == 21
    for text in (MARKUP[:-1], f"{scores['accuracy']:.1f}%", scores["curve"]["verdict"], *scores["notes"]):
        assert text in page.text


def test_only_an_earlier_report_is_replaced(scores, tmp_path):
    path, scores = tmp_path / "score.html", {key: value for key, value in scores.items() if key != "curve"}
    for _ in range(2):
        write_report(path, scores, lambda paths: {})
    path.write_text("mine")
    with pytest.raises(InputError, match="is not a report"):
        write_report(path, scores, lambda paths: {})
    assert path.read_text() == "mine"
