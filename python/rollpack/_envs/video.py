"""Records the first game of a group's first environment, for `rollpack eval --video`."""

import os
from typing import Any

import numpy as np

from rollpack._envs.errors import UnusableError
from rollpack._envs.group import Group, Step
from rollpack._run.pulse import VIDEO_VARIABLE

PATH = os.environ.get(VIDEO_VARIABLE)  # None unless this process is to record a video.


class FilmedGroup:
    """`env` is the environment to film. It has the group's first `rows` rows."""

    def __init__(self, group: Group, env: Any, rows: int) -> None:
        import imageio  # noqa: PLC0415 (optional)

        assert PATH is not None
        self._group, self._env, self._rows = group, env, rows
        self.size, self.first = group.size, group.first
        frame = self._frame(self.first)
        rate = env.metadata.get("render_fps", 30)
        is_gif = PATH.lower().endswith(".gif")
        # Video codecs need even sides.
        pace = (
            {"duration": 1000 / rate, "loop": 0} if is_gif else {"fps": rate, "macro_block_size": 2}
        )
        self._writer: Any = imageio.get_writer(PATH, **pace)
        self._writer.append_data(frame)

    def _frame(self, step: Step) -> Any:
        if type(self._env.unwrapped).__name__ == "AtariVectorEnv":  # It cannot render.
            return step.observations["obs"][0][-1]
        try:
            frame = self._env.render()
        except NotImplementedError:
            frame = None
        frame = frame[0] if isinstance(frame, tuple | list) else frame
        if np.ndim(frame) != 3:
            raise UnusableError('--video: the environment does not render in the mode "rgb_array"')
        return frame

    def step(self, actions: bytearray) -> Step:
        step = self._group.step(actions)
        assert step.terminated is not None
        is_over = step.terminated | step.truncated
        if step.game_goes_on is not None:
            is_over &= ~step.game_goes_on
        if is_over[: self._rows].any():
            self._writer.close()
        if not self._writer.closed:
            self._writer.append_data(self._frame(step))
        return step

    def close(self) -> None:
        self._writer.close()
        self._group.close()
