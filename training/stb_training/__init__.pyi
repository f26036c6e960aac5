from ._dataset import dataset as dataset
from ._report.write import report as report
from ._run_benchmark import benchmark as benchmark
from ._runs.folder import Run as Run
from ._runs.folder import load_run as load_run
from ._runs.train import resume as resume
from ._runs.train import train as train
