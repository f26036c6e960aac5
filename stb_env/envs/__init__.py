"""The environments that users get: Gymnasium's single and vector ones, and PettingZoo's."""
