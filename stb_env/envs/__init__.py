"""The classes with other libraries' interfaces: Gymnasium's single and vector, and PettingZoo's."""
