"""How the true score of a game gets past wrappers that change rewards or cut episodes."""

#: Info key: the sum of the env's own rewards since its real reset.
RAW_RETURN = "raw_return"

#: Info key: true when this step ends the learner's episode, but not the game.
GAME_CONTINUES = "game_continues"
