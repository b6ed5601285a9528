"""Makes data.tar.xz and backup.zip. It runs on the release that wrote format 1, not on this tree.

git worktree add ../released 6abecc1 && cp make.py ../released/tests/gateway/test_make.py
cd ../released && make .venv/.dev && sudo .venv/bin/pytest tests/gateway/test_make.py
"""

import shutil
import tarfile
from pathlib import Path

from tests.gateway.memory.remembering import is_summary, obedient, use

from tests.fakes.platform import Upload
from tests.site import ADA, MEMBER
from tests.waiting import until

DATA_DIR = Path("/srv/pulsegate-format-1")


async def test_make(site, telegram, model):
    site.use_private_redis()
    site.data_dir, site.settings["data_dir"] = DATA_DIR, str(DATA_DIR)
    site.tenant |= {
        "tools": {"ask": ["edit"]},
        "memory": {"history_tokens": 1500, "learn": False},
        "heartbeat": {"every": "12h", "prompt": "Check the queue."},
        "knowledge": {"path": "faq"},
    }
    (faq := DATA_DIR / "tenants/acme/faq").mkdir(parents=True)
    (faq / "refunds.md").write_text("Refunds take 14 days.")
    ada, member = telegram.user(ADA), telegram.user(MEMBER)
    model.answer_with(lambda body: "They talked of topics." if is_summary(body) else obedient(body))
    await site.start()
    for number in range(8):
        await site.ask(ADA, f"topic{number}x" + " lorem ipsum" * 40)
    await until(lambda: list(DATA_DIR.rglob("*.rows")))
    await use(site, ADA, "search-session-memory", query="nothing")
    await use(site, ADA, "memory_save", content="Ada's cat is called Miso.")
    await use(site, ADA, "memory_save", content="The office shuts at six.", scope="team")
    await use(site, ADA, "schedule", text="Feed the cat", delay="1h")
    await use(site, ADA, "write", path="note", content="hello")
    await use(site, ADA, "edit", path="note", old_text="hello", new_text="goodbye")
    await site.ask(MEMBER, "The spare key is under the mat.", room=telegram.room(1))
    await site.ask(MEMBER, "My list", file=Upload("list.txt", "text/plain", b"Oat milk and figs"))
    await site.drain()
    attempts = telegram.attempts
    telegram.fail(502)
    await telegram.say(member, "Not delivered yet")
    await until(lambda: telegram.attempts > attempts)

    assert (await site.run("backup", Path("backup.zip").absolute())).status == 0
    await site.stop()
    with tarfile.open("data.tar.xz", "w:xz") as packed:
        packed.add(DATA_DIR, ".", filter=lambda each: None if each.name.endswith(".log") else each)
    shutil.rmtree(DATA_DIR)
    assert "Approval needed" in telegram.replies(ada)[-1]
