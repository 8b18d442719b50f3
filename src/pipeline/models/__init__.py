"""The networks and their losses. A `Segmentor` joins a backbone, a semantic head and an instance method's head."""
