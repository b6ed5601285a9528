from agent.documents import Processors


async def test_each_numbered_list_counts_for_itself():
    page = b"<ol start=9><li>Tea<ol><li>green<li>black</ol><li>Milk<ul><li>oat</ul></ol>"

    content = await Processors().read(page, name="a.html")

    assert content.text == "9. Tea\n   1. green\n   2. black\n10. Milk\n    * oat"
