from gateway.feature import Feature
from gateway.service.leaving import Leaving
from gateway.service.loops import Loops
from gateway.service.repairs import Repairs

FEATURES: tuple[type[Feature], ...] = (Leaving, Loops, Repairs)
