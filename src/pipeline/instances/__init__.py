"""The instance methods, which find objects. `settings.models.INSTANCE_METHODS` names each one's head and decoder."""
