"""Run the command, and end the process where its first training step would begin."""

import os
import sys

from ctrbench.cli import main
from ctrbench.training.loop import Trainer

assert callable(Trainer.step)
Trainer.step = lambda *_: os._exit(0)
main(sys.argv[1:])
sys.exit("no step was taken")
