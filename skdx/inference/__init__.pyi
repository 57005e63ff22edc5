from ._card import ModelCard as ModelCard
from ._files import FileDiagnosis as FileDiagnosis
from ._files import diagnose_files as diagnose_files
from ._guard import Guard as Guard
from ._model import Model as Model
from ._prepare import Data as Data
from ._prepare import compare_labels as compare_labels
from ._prepare import prepare_model as prepare_model
