from ._baselines import RSSDCYCBDFeatures as RSSDCYCBDFeatures
from ._baselines import SpectrumFeatures as SpectrumFeatures
from ._ceemdan import CEEMDANFeatures as CEEMDANFeatures
from ._modes import ModeFeatures as ModeFeatures
from ._order_indicators import IndicatorFeatures as IndicatorFeatures
from ._orders import OrderFeatures as OrderFeatures
from ._ranking import rank_features as rank_features
