import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)  # Embedding is slow on a busy machine.

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(server):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(server.url)
        yield page
    assert not errors
    assert all(url.removeprefix("blob:").startswith(server.url) for url in requests)


def test_a_user_teaches_classifies_saves_and_reopens(page, badges):
    def photos(name, *numbers):
        return [badges / "images" / name / f"{number:03}.png" for number in numbers]

    first, second = page.locator(".class").nth(0), page.locator(".class").nth(1)
    first.get_by_label("Class name").fill(MARKUP)
    first.locator("input[type=file]").set_input_files(photos("plain_red_disc", 0, 1, 2))
    second.get_by_label("Class name").fill("blue")
    second.get_by_text("Attributes").click()
    for column, word in enumerate(("dotted", "blue", "square")):
        second.locator("select").nth(column).select_option(word)
    page.locator("#queries input").set_input_files(photos("plain_red_disc", 5) + photos("dotted_blue_square", 5))

    def classify():
        page.get_by_role("button", name="Classify").click()
        expect(page.locator(".rank:first-of-type span:first-child")).to_have_text([MARKUP, "blue"])
        expect(page.locator("#figure")).to_be_visible()

    classify()
    assert [page.locator(f"#plot .{role}").count() for role in ("real", "hallucinated", "query")] == [3, 80, 2]
    page.get_by_label("Classifier name").fill("my <b>badges")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#notice")).to_contain_text("my <b>badges")

    page.reload()
    page.get_by_label("Open a saved classifier").select_option("my <b>badges")
    expect(first.locator(".thumb")).to_have_count(3)
    expect(second.locator("select").nth(1)).to_have_value("blue")
    page.locator("#queries input").set_input_files(photos("plain_red_disc", 5) + photos("dotted_blue_square", 5))
    classify()


def test_an_unreadable_photo_is_named_and_the_others_are_kept(page, badges, tmp_path):
    (tmp_path / "broken.jpg").write_text("not a photo")
    page.locator(".class input[type=file]").first.set_input_files(
        [tmp_path / "broken.jpg", badges / "images/plain_red_disc/000.png"]
    )
    expect(page.locator("#notice")).to_contain_text("'broken.jpg': not a readable photo")
    expect(page.locator(".class .thumb")).to_have_count(1)


def test_two_tabs_do_not_overwrite_each_other_without_asking(page, server, client, badges):
    def save(tab, label, agree):
        """Rename the class and save. Returns what the page asked."""
        asked = []
        tab.on("dialog", answer := lambda d: (asked.append(d.message), d.accept() if agree else d.dismiss()))
        tab.get_by_label("Class name").first.fill(label)
        tab.get_by_label("Classifier name").fill("tabs")
        with tab.expect_response("**/classifiers/tabs"):
            tab.get_by_role("button", name="Save", exact=True).click()
        expect(tab.locator("#notice")).to_contain_text("aved")
        tab.remove_listener("dialog", answer)
        return " ".join(asked)

    def stored():
        summary = client.get("/classifiers/tabs").json()
        return summary["labels"], summary["seed"]

    client.put("/classifiers/tabs", json={"classes": [{"label": "first", "features": [1] * 512}], "seed": 7})
    page.locator(".class input[type=file]").first.set_input_files(badges / "images/plain_red_disc/000.png")
    assert "already exists" in save(page, "mine", agree=False)
    other = page.context.browser.new_page()
    other.goto(server.url)
    other.get_by_label("Open a saved classifier").select_option("tabs")
    expect(other.get_by_label("Class name").first).to_have_value("first")
    assert save(other, "second", agree=False) == ""
    assert stored() == (["second"], 7)
    assert "already exists" in save(page, "mine", agree=True)
    assert "changed elsewhere" in save(other, "third", agree=False)
    assert stored() == (["mine"], 0)
    with other.expect_event("dialog", lambda dialog: dialog.dismiss() or "lose the changes" in dialog.message):
        other.get_by_label("Open a saved classifier").select_option("tabs")
    expect(other.get_by_label("Class name").first).to_have_value("third")


def test_saving_asks_before_it_brings_back_a_removed_base_class(page, client):
    first, *others = client.put("/classifiers/pruned", json={"include_base": True}).json()["labels"]
    client.delete(f"/classifiers/pruned/classes/{first}")
    page.reload()
    page.get_by_label("Open a saved classifier").select_option("pruned")
    expect(page.get_by_label("Classifier name")).to_have_value("pruned")
    page.get_by_role("button", name="Save").click()  # Playwright dismisses the question.
    expect(page.locator("#notice")).to_contain_text("Not saved")
    assert client.get("/classifiers/pruned").json()["labels"] == others
