"""What an operator does in a real browser."""

from tests.admin import CONSOLE

PHONE = {"width": 360, "height": 740}


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


async def reply(page, words):
    bubble = page.locator(".bubble.other:not(#draft)", has_text=words)
    await bubble.wait_for()
    return bubble


async def chat_in(tab, token=CONSOLE, **options):
    return await visit(tab, "/t/acme/chat", token, **options)


async def visit(tab, path, token=CONSOLE, **options):
    page = await tab(token, **options)
    await page.goto(path)
    return page


async def texts(page, selector):
    return [" ".join(each.split()) for each in await page.locator(selector).all_inner_texts()]


async def banner(page, words):
    """Wait for the one that says what a form did, and return all that it says."""
    said = await page.locator("main > .banner", has_text=words).inner_text()
    await page.wait_for_load_state()  # Until its styles have come, nothing is in its place.
    return said


async def centre(element):
    """Where to aim, once it can be pressed."""
    await element.click(trial=True)
    # Playwright scrolls about while it waits, and the next page begins at its top.
    await element.page.evaluate("scrollTo(0, 0)")
    box = await element.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


async def stop_animations(page):
    """So that a click on the next page comes at once, however busy this machine is."""
    session = await page.context.new_cdp_session(page)
    await session.send("Animation.enable")
    await session.send("Animation.setPlaybackRate", {"playbackRate": 0})
