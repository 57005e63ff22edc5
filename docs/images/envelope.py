"""Draw ``envelope.png``, the README's picture, from the simulated gearbox."""

from pathlib import Path

from matplotlib.figure import Figure

from skdx import dsp, plots
from skdx.datasets import make_gearbox

gearbox = make_gearbox(1, duration=4, labels=["inner_race"])
signal = gearbox.read(0)
common = {"rpm": signal.rpm, "machine": gearbox.machine, "unit": "a.u."}
band_hz = dsp.kurtogram(signal.data[0], signal.fs).band_hz

figure = Figure((9.5, 4.4), layout="constrained")
top, bottom = figure.subplots(2)
plots.SpectrumDisplay.from_signal(signal.data, signal.fs, parts=["gears.pinion"], ax=top, **common)
plots.EnvelopeSpectrumDisplay.from_signal(
    signal.data, signal.fs, band_hz=band_hz, ax=bottom, **common
)
top.axvspan(*band_hz, color="0.93")
top.set_title("A simulated gearbox: its spectrum shows mostly the gears", loc="left")
bottom.set_title("The envelope of the shaded band shows the damaged inner race", loc="left")
figure.savefig(Path(__file__).with_suffix(".png"), dpi=100)
