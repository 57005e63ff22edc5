from ._result import SearchResult as SearchResult
from ._result import TuneResult as TuneResult
from ._search import search as search
from ._space import Range as Range
from ._study import Study as Study
from ._text import describe as describe
from ._tune import tune as tune
