from ._comparison import write_comparison_report as write_comparison_report
from ._diagnosis import DiagnosisReport as DiagnosisReport
from ._monitoring import write_monitoring_report as write_monitoring_report
from ._monitoring import write_monitoring_table as write_monitoring_table
from ._tune import write_tune_report as write_tune_report
