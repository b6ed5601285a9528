from gateway.feature import Feature
from gateway.memory.compaction import Compaction
from gateway.memory.erasure import Erasure
from gateway.memory.files import Files
from gateway.memory.forgetting import Forgetting
from gateway.memory.guests import Guests
from gateway.memory.indexing import Indexing
from gateway.memory.knowledge import KnowledgeFolders
from gateway.memory.learning import Learning
from gateway.memory.notes import Withdrawal
from gateway.memory.recall import Recall
from gateway.memory.retention import Retention
from gateway.memory.scrubbing import Scrubbing
from gateway.memory.shelves import Shelves
from gateway.memory.speakers import Speakers

FEATURES: tuple[type[Feature], ...] = (
    Files,
    Speakers,
    Shelves,
    KnowledgeFolders,
    Recall,
    Compaction,
    Guests,
    Learning,
    Indexing,
    Erasure,
    Withdrawal,
    Forgetting,
    Retention,
    Scrubbing,
)
