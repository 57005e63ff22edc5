from ._order_aware import order_aware as order_aware
from ._papers import ceemdan_dual_attention as ceemdan_dual_attention
from ._papers import emd_attention as emd_attention
