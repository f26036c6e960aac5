from . import errors as errors
from . import policies as policies
from . import table as table
from . import wrappers as wrappers
from ._entry.single import ShutTheBoxEnv as ShutTheBoxEnv
from ._entry.vector import ShutTheBoxVectorEnv as ShutTheBoxVectorEnv
from ._game.games import Game as Game
from ._game.rules import Rules as Rules
from ._grading.evaluator import Evaluator as Evaluator
from ._grading.functions import evaluate as evaluate
from ._grading.functions import exploitability as exploitability
from ._grading.functions import head_to_head as head_to_head
from ._grading.functions import overestimation as overestimation
from ._grading.report import Mistake as Mistake
from ._grading.report import Report as Report
from ._grading.results import HeadToHead as HeadToHead
from ._grading.results import Overestimation as Overestimation
from ._grading.solution import Solution as Solution
from ._grading.solution import solve as solve
from ._model import Model as Model
from ._model import Node as Node
from ._policies.adapter import as_policy as as_policy
from ._policies.afterstates import Afterstates as Afterstates
from ._policies.afterstates import afterstates as afterstates
from ._support.types import Policy as Policy
from .errors import StbError as StbError

__version__: str
