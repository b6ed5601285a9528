from gateway.feature import Feature
from gateway.service.leaving import Leaving
from gateway.service.loops import Loops

FEATURES: tuple[type[Feature], ...] = (Leaving, Loops)
