from ._store import Store as Store
from ._store import check_name as check_name
from ._store import redact as redact
