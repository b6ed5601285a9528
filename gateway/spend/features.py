from agent.outcome import Outcome
from gateway.feature import Feature
from gateway.spend.command import UsageCommand
from gateway.turns.turn import Turn


class UsageInLastWrite(Feature):
    async def conclude(self, turn: Turn, outcome: Outcome) -> None:
        turn.ending.afterwards.append(self.gateway.models.spending.books.add_to(turn.change))


FEATURES: tuple[type[Feature], ...] = (UsageCommand, UsageInLastWrite)
