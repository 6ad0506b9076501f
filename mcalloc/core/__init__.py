"""What every layer shares: array idioms, the base class and its settings, result codes and random numbers."""
