"""Says what to use in place of garage's adapter for PyBullet."""

from garage_lite.compat._refusals import refuse


class BulletEnv:
    """Cannot be made: it raises an error that says what to write."""

    def __init__(
        self, env: object, is_image: bool = False, max_episode_length: float | None = None
    ) -> None:
        refuse(
            self,
            "env",
            env,
            "A Bullet simulation cannot be copied or saved here. Use its MuJoCo version, such as "
            f"GymEnv('Hopper-v5', {is_image=}, {max_episode_length=}).",
        )
