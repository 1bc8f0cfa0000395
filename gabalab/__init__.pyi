from . import analysis as analysis
from . import backends as backends
from . import models as models
from . import protocols as protocols
from .backends import simulate as simulate
from .datasets import load_images as load_images
from .models import load_network as load_network
from .models import save_network as save_network
from .plots import plot_raster as plot_raster
from .plots import plot_trace as plot_trace
from .protocols import Span as Span
from .protocols import analyse as analyse
from .protocols import evaluate as evaluate
from .protocols import load_results as load_results
from .protocols import present as present
from .protocols import sweep as sweep
from .protocols import sweep_figure as sweep_figure
from .protocols.results import save_results as save_results
from .protocols.sweeps.figures import plot_lines as plot_lines
from .protocols.sweeps.figures import plot_map as plot_map

__version__: str
