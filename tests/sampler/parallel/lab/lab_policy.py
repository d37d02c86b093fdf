class Push:
    def get_actions(self, observations):
        from lab_constants import FORCE  # Only the workers ever import it.

        return [[FORCE]] * len(observations), {}
