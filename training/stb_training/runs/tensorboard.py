"""A run's curve, for TensorBoard."""

import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from stb_env.utils.storage import writing

_GRADES = ("value", "regret", "train_regret")


class CurveLog:
    """Writes at once. `SummaryWriter` leaves that to a thread, which dies if a write fails."""

    def __init__(self, folder: Path) -> None:
        # Events from after the checkpoint would show twice, so the log is written anew.
        shutil.rmtree(folder, ignore_errors=True)
        self._path, self._logged = folder / f"events.out.tfevents.{int(time.time())}", 0

    def catch_up(self, curve: Sequence[Mapping[str, object]]) -> None:
        events = [_event(point) for point in curve[self._logged :]]
        if not self._logged:
            events.insert(0, Event(wall_time=time.time(), file_version="brain.Event:2"))
        with writing(self._path):
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())
        self._logged = len(curve)


def _event(point: Mapping[str, object]) -> Any:
    event = Event(wall_time=time.time(), step=point["steps"])
    for name, number in point.items():
        if number is not None and name not in ("steps", "exact"):
            is_grade = name in _GRADES or name.startswith("critic_")
            event.summary.value.add(
                tag=f"{'grade' if is_grade else 'train'}/{name}", simple_value=number
            )
    return event
