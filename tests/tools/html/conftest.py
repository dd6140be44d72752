import pytest
from tools.html.browser import Browser


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    """No test may leave an error in the console, or a request for anything but the page."""
    yield chromium
    assert not chromium.complaints()
    urls = [sent["request"]["url"] for sent in chromium.seen("Network.requestWillBeSent")]
    assert len([url for url in urls if not url.startswith("data:")]) == 1, urls
