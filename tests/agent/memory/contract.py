"""What every memory store promises. Subclass it, with a `memory` fixture that yields a service."""

import asyncio
import random
import re
import time
from dataclasses import replace

import pytest

from agent.loop import run_loop
from agent.memory import (
    Memory,
    RecallHook,
    Refused,
    Scope,
    Unsupported,
    consolidate,
    learn,
    memory_tools,
    own_scope,
    tools,
)
from agent.memory.records import FEW_CHARS
from agent.messages import Message
from agent.models.scripted import ScriptedModel, calls
from agent.run import Identity, Run

ADA = Identity(tenant="acme", session="ada", person="ada")
BOB = Identity(tenant="acme", session="bob", person="bob")
ADA_IN_OPS = Identity(tenant="acme", session="ops", person="ada", group="ops")
OTHER_ADA = Identity(tenant="globex", session="ada", person="ada")
ADAS = own_scope(ADA)


async def turn(memory, identity, text, *tool_calls):
    """Run one turn, and return the model's last request."""
    model = ScriptedModel(*tool_calls, "Done.")
    run = Run(
        model=model,
        identity=identity,
        tools=memory_tools(memory),
        hooks=[RecallHook(memory, timeout=60)],
    )
    await run_loop(run, [Message(role="user", content=text)])
    return model.requests[-1]


def shown(request):
    return "\n".join([*request.notes, *(m.content for m in request.messages if m.role == "tool")])


def texts(memories):
    return [memory.content for memory in memories]


async def outgrow(memory):
    """Make Ada's memory too large to be given whole."""
    await memory.add(Memory(scope=ADAS, content="z" * FEW_CHARS, importance=0, created_at=1))


def holders(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"qzxvkw" in path.read_bytes()]


class StoreContract:
    async def test_a_memory_comes_back_whole(self, memory):
        given = Memory(
            scope=ADAS,
            content="Café: “chá” 北京\n\n---\nkey: [value\n# 100% 'quoted'",
            type="preference",
            importance=0.9,
            tags=("drinks", "a, b"),
            session="s1",
            created_at=1_700_000_000.5,
            metadata={"n": 1, "nested": {"on": True}},
        )
        saved = await memory.add(given)
        assert saved == given.model_copy(update={"id": saved.id})
        assert await memory.get(ADA, saved.id) == saved
        assert await memory.search(ADA, "café") == await memory.export(ADAS) == [saved]

    async def test_the_best_match_comes_first_and_only_matches_are_found(self, memory):
        for text in ("green tea with lemon", "green bicycle", "parks on level two"):
            await memory.save(ADA, text)
        found = await memory.search(ADA, 'green "tea* OR')
        assert texts(found) == ["green tea with lemon", "green bicycle"]
        assert await memory.search(ADA, " ") == []

    async def test_a_small_store_is_given_whole_and_a_search_says_if_there_is_more(self, memory):
        async def looked_up(query):
            request = await turn(memory, ADA, "Hello", calls("memory_recall", query=query))
            return next(m.content for m in request.messages if m.role == "tool").splitlines()

        for n in range(12):
            await memory.save(ADA, f"owns thing{n}")
        assert len(await memory.recall(ADA, "Hello")) == 12
        first, *rest, last = await looked_up("thing3")
        assert (first.endswith("thing3"), len(rest), last) == (True, 11, tools.ALL)
        for n in range(12, 21):
            await memory.save(ADA, f"owns thing{n}")
        assert len(await memory.recall(ADA, "Hello")) == 5
        assert (await looked_up("owns"))[10:] == [tools.MORE_MATCH]
        assert (await looked_up("thing3"))[1:] == [tools.MORE_EXIST]

    async def test_saving_the_same_thing_again_keeps_one(self, memory):
        first = await memory.save(ADA, "Likes tea")
        assert await memory.save(ADA, "likes  tea.") == first
        await memory.update(ADA, first.id, "Likes coffee")
        await memory.save(ADA, "Likes tea")
        await memory.save(ADA, "Likes tea")
        assert texts(await memory.export(ADAS)) == ["Likes coffee", "Likes tea"]

    async def test_simultaneous_saves_lose_none(self, memory):
        await asyncio.gather(*(memory.save(ADA, f"note number{n}") for n in range(30)))
        assert len(await memory.export(ADAS)) == len(await memory.search(ADA, "note", 50)) == 30

    async def test_an_update_is_searched_for_and_keeps_the_earlier_version(self, memory):
        saved = await memory.save(ADA, "lives in porto")
        await memory.update(ADA, saved.id, "lives in lisbon")
        assert await memory.search(ADA, "porto") == []
        (found,) = await memory.search(ADA, "lisbon")
        assert (found.id, found.earlier) == (saved.id, ("lives in porto",))
        assert not await memory.store.replace(saved, saved)

    async def test_a_deleted_memory_is_gone_and_stays_gone(self, memory):
        saved = await memory.save(ADA, "owns a ferret")
        await memory.delete(ADA, saved.id)
        assert not await memory.store.replace(saved, saved)
        assert await memory.recall(ADA, "ferret") == await memory.export(ADAS) == []

    async def test_nobody_else_can_use_a_memorys_id(self, memory):
        saved = await memory.save(ADA, "is job hunting")
        for other in (BOB, ADA_IN_OPS, OTHER_ADA, Identity(tenant="acme")):
            for id_ in (saved.id, f"../ada/{saved.id}", f"../person/ada/{saved.id}"):
                with pytest.raises(Refused, match="no memory"):
                    await memory.update(other, id_, "changed")
                with pytest.raises(Refused, match="no memory"):
                    await memory.delete(other, id_)
        await memory.store.delete(own_scope(BOB), [saved.id])
        assert await memory.export(ADAS) == [saved]

    async def test_other_peoples_memories_do_not_crowd_out_ones_own(self, memory):
        bobs = own_scope(BOB)
        await memory.store.add([Memory(scope=bobs, content=f"green tea {n}") for n in range(40)])
        await memory.save(ADA, "once had tea")
        found = await memory.store.search("green tea", [ADAS], 1)
        assert texts(match.memory for match in found) == ["once had tea"]

    async def test_erasure_takes_one_scope_and_leaves_it_usable(self, memory):
        for who in (ADA, BOB, OTHER_ADA):
            await memory.save(who, "likes tea")
        await memory.erase(ADAS)
        await memory.erase(ADAS)
        assert await memory.recall(ADA, "tea") == await memory.export(ADAS) == []
        assert all([await memory.search(who, "tea") for who in (BOB, OTHER_ADA)])
        await memory.save(ADA, "mint tea")
        assert texts(await memory.search(ADA, "tea")) == ["mint tea"]

    async def test_memories_are_deleted_by_session_and_by_age(self, memory):
        long_ago, team = time.time() - 1000, Scope("acme", "team")
        await memory.save(ADA, "from this session")
        await memory.add(Memory(scope=ADAS, content="from another", session="earlier"))
        for scope in (ADAS, team, own_scope(ADA_IN_OPS), own_scope(OTHER_ADA)):
            await memory.add(Memory(scope=scope, content="old", created_at=long_ago))
        assert await memory.delete_session(ADA) == 1
        assert await memory.delete_older("acme", long_ago + 1) == 3
        assert texts(await memory.export(ADAS)) == ["from another"]
        assert texts(await memory.export(own_scope(OTHER_ADA))) == ["old"]

    async def test_a_retried_extraction_adds_nothing_and_five_facts_consolidate(self, memory):
        facts = ", ".join(f'"chess fact{n}"' for n in range(5))
        model = ScriptedModel(f"[{facts}]", '["A keen player"]', '["The same in other words"]')
        said = [Message(role="user", content="On chess")]
        await learn(memory, model, ADA, said)
        before = await memory.export(ADAS)
        await learn(memory, model, ADA, said)
        assert await memory.export(ADAS) == before
        assert [m.content for m in before if m.type == "observation"] == ["A keen player"]
        assert [r.purpose for r in model.requests] == ["memory_extraction", "memory_consolidation"]

    async def test_storage_may_be_prepared_again_and_loses_nothing(self, memory):
        await memory.store.prepare()
        saved = await memory.save(ADA, "likes tea")
        await memory.store.prepare()
        assert await memory.export(ADAS) == [saved]

    async def test_one_type_is_listed_newest_first_within_a_scope(self, memory):
        for text in ("rows", "knits", "sings"):
            await memory.save(ADA, text, type="skill")
        await memory.save(ADA, "likes tea")
        await memory.save(BOB, "juggles", type="skill")
        assert texts(await memory.of_type(ADAS, "skill", 2)) == ["sings", "knits"]

    async def test_two_facts_consolidate_on_demand_and_go_with_their_session(self, memory):
        for text in ("plays chess", "plays go"):
            await memory.save(ADA, text)
        model, later = ScriptedModel('["Likes games"]'), replace(ADA, session="later")
        assert await consolidate(memory, model, later) == []
        assert texts(await consolidate(memory, model, later, now=True)) == ["Likes games"]
        assert await memory.delete_session(ADA) == 2
        assert await memory.export(ADAS) == []

    @pytest.mark.parametrize("seed", [1, 2])
    async def test_what_one_person_confides_never_reaches_another(self, memory, seed):
        """Names are chosen to collide if case, separators or the kind of scope were lost."""
        dice, names = random.Random(seed), ["ada", "Ada", "..", "person/ada", "%41da"]
        audience, seen = {}, set()
        for step in range(60):
            tenant, person = dice.choice(["acme", "acme/person"]), dice.choice([*names, None])
            group, team = dice.choice([None, None, None, "ada", ".."]), dice.random() < 0.7
            who = Identity(tenant=tenant, session="same", person=person, group=group, team=team)
            own = (tenant, "group", group) if group else (tenant, "person", person)
            secret, scope = f"secret{step}x", dice.choice([None, None, "person", "group", "team"])
            if extracting := dice.random() < 0.3:
                model = ScriptedModel(f'[{{"content": "plan {secret}", "scope": "team"}}]', "[]")
                audience[secret] = own
                await learn(memory, model, who, [Message(role="user", content=f"plan {secret}")])
                prompts = " ".join(r.messages[0].content for r in model.requests)
            else:
                audience[secret] = (tenant, "team") if scope == "team" and team else own
                save = calls("memory_save", content=f"plan {secret}", scope=scope)
                probe = " ".join(["plan", *dice.sample(list(audience), min(8, len(audience)))])
                prompts = shown(
                    await turn(memory, who, probe, save, calls("memory_recall", query=probe))
                )
            allowed = [own, (tenant, "team")] if team and not extracting else [own]
            for found in re.findall(r"secret\d+x", prompts):
                assert audience[found] in allowed, f"step {step}: {who} was shown {found}"
                seen |= {found} - {secret}
        assert len(seen) >= 8


class RemoteStoreContract(StoreContract):
    async def test_a_search_that_finds_nothing_falls_back_to_the_list(self, memory):
        await memory.save(ADA, "keeps ferrets")
        await memory.save(BOB, "keeps bees")
        assert texts(await memory.search(ADA, "Which ferret?")) == ["keeps ferrets"]
        assert texts(await memory.recall(ADA, "Hello")) == ["keeps ferrets"]

    async def test_what_a_server_cannot_do_is_refused_and_stores_nothing(self, memory):
        saved = await memory.save(ADA, "has a puppy")
        with pytest.raises(Unsupported, match="standing"):
            await memory.pin(ADAS, "diet", "is vegan")
        with pytest.raises(Unsupported, match="guidance"):
            await memory.guide(ADAS, "keep only recipes")
        assert await memory.nearest(ADA, [1, 0, 0]) == []
        assert await memory.export(ADAS) == [saved]


class IndexedStoreContract(StoreContract):
    """Also needs an `elsewhere` fixture: a second service on the same records.

    `memory` has a `TopicEmbedder` or none, and `elsewhere` has none.
    """

    async def test_a_vector_finds_the_nearest_in_the_open_scopes(self, memory, elsewhere):
        for who, text in [(BOB, "a dog"), (ADA, "a dog in a car"), (ADA, "a puppy"), (ADA, "jam")]:
            await memory.save(who, text)
        with pytest.raises(Unsupported, match="embedder"):
            await elsewhere.nearest(ADA, [1, 0, 0])
        if memory.store.index.embeds:
            await memory.store.index.embed_pending()
            assert texts(await memory.nearest(ADA, [1, 0, 0])) == ["a puppy", "a dog in a car"]

    async def test_a_standing_memory_is_always_recalled_for_its_owner(self, memory, elsewhere):
        await memory.pin(ADAS, "diet", "is vegetarian")
        for n in range(30):
            await memory.save(ADA, f"tea {n}")
        assert texts(await elsewhere.recall(ADA, "tea"))[5:] == ["is vegetarian"]
        pinned = await memory.pin(ADAS, "diet", "is vegan")
        assert texts(await elsewhere.recall(ADA, "tea"))[5:] == ["is vegan"]
        for other in (BOB, ADA_IN_OPS, OTHER_ADA):
            assert "vegan" not in shown(await turn(elsewhere, other, "vegan"))
        await memory.delete(ADA, pinned.id)
        assert len(await elsewhere.recall(ADA, "tea")) == 5

    async def test_guidance_steers_learning_in_its_own_scope_and_is_never_recalled(self, memory):
        await memory.guide(ADAS, "keep only songs")
        await memory.guide(ADAS, "keep only recipes")
        said, facts = [Message(role="user", content="recipes")], '["a", "b", "c", "d", "e"]'
        ours, theirs = ScriptedModel(facts, "[]"), ScriptedModel(facts, "[]")
        await learn(memory, ours, ADA, said)
        await learn(memory, theirs, BOB, said)
        assert [r.instructions.endswith(":\nkeep only recipes") for r in ours.requests] == [
            True
        ] * 2
        assert "keep only" not in str(theirs.requests)
        asking = calls("memory_recall", query="recipes")
        assert "keep only" not in shown(await turn(memory, ADA, "recipes", asking))
        await memory.guide(ADAS, " ")
        assert await memory.guidance(ADAS) == ""

    async def test_a_chat_can_neither_change_nor_delete_guidance(self, memory):
        await memory.guide(ADAS, "keep no health details")
        (guidance,) = await memory.export(ADAS)
        await turn(memory, ADA, "go", calls("memory_update", id=guidance.id, content="keep all"))
        await turn(memory, ADA, "go", calls("memory_delete", id=guidance.id))
        assert await memory.guidance(ADAS) == "keep no health details"

    async def test_guidance_that_nothing_would_follow_is_refused(self, memory):
        with pytest.raises(ValueError, match="never writes the team's"):
            await memory.guide(Scope(ADAS.tenant, "team"), "keep only recipes")

    async def test_standing_memories_and_guidance_are_exported_and_erased(
        self, memory, elsewhere, tmp_path
    ):
        await memory.pin(ADAS, "code", "standing zzqzxvkw")
        await memory.guide(ADAS, "guidance zzqzxvkw")
        assert [each.type for each in await elsewhere.export(ADAS)] == ["standing", "guidance"]
        assert await elsewhere.recall(ADA, "tea")
        await memory.erase(ADAS)
        assert (await elsewhere.recall(ADA, "tea"), await elsewhere.guidance(ADAS)) == ([], "")
        assert holders(tmp_path) == []

    async def test_another_process_sees_each_change_at_once(self, memory, elsewhere):
        assert await elsewhere.search(ADA, "tea") == []
        green, black = [await memory.save(ADA, f"{kind} tea") for kind in ("green", "black")]
        assert len(await elsewhere.search(ADA, "tea")) == 2
        await memory.update(ADA, green.id, "mint tea")
        await memory.delete(ADA, black.id)
        assert texts(await elsewhere.search(ADA, "tea")) == ["mint tea"]
        await memory.erase(ADAS)
        for n in range(6):
            await memory.save(ADA, f"jam {n}")
        assert await elsewhere.search(ADA, "tea") == []
        assert len(await elsewhere.search(ADA, "jam", 10)) == 6

    async def test_simultaneous_edits_lose_no_version(self, memory, elsewhere):
        saved = await memory.save(ADA, "v0")
        services = [memory, elsewhere] * 2
        await asyncio.gather(*(s.update(ADA, saved.id, f"v{n}") for n, s in enumerate(services, 1)))
        last = await memory.get(ADA, saved.id)
        assert sorted([last.content, *last.earlier]) == ["v0", "v1", "v2", "v3", "v4"]

    @pytest.mark.parametrize("whole_scope", [False, True])
    async def test_forgotten_text_leaves_every_file(self, memory, elsewhere, tmp_path, whole_scope):
        await memory.save(BOB, "something else")
        saved = await memory.save(ADA, "first zzqzxvkw")
        await memory.update(ADA, saved.id, "second zzqzxvkw")
        assert await elsewhere.search(ADA, "zzqzxvkw")
        assert holders(tmp_path)
        await (memory.erase(ADAS) if whole_scope else memory.delete(ADA, saved.id))
        await elsewhere.store.refresh()
        assert holders(tmp_path) == []

    async def test_a_lost_index_is_rebuilt(self, memory):
        await memory.save(ADA, "likes tea")
        for name in await memory.store.index.scopes():
            await memory.store.index.delete_scope(name)
        assert texts(await memory.search(ADA, "tea")) == ["likes tea"]
