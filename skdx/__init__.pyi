from . import baselines as baselines
from . import datasets as datasets
from . import decomposition as decomposition
from . import diagnosis as diagnosis
from . import dsp as dsp
from . import metrics as metrics
from . import model_selection as model_selection
from . import monitoring as monitoring
from . import plots as plots
from . import recipes as recipes
from .classifiers import AttentionBiLSTMClassifier as AttentionBiLSTMClassifier
from .classifiers import DualAttentionClassifier as DualAttentionClassifier
from .datasets import load_recordings as load_recordings
from .errors import InputError as InputError
from .features import CEEMDANFeatures as CEEMDANFeatures
from .io import read_signal as read_signal
from .machine import Machine as Machine
from .preprocessing import AdaptivePCA as AdaptivePCA
from .preprocessing import EMDTransformer as EMDTransformer
from .registry import load_model as load_model
from .registry import log_model as log_model
from .registry import save_model as save_model

__version__: str
