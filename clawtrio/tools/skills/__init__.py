"""Skills: folders of instructions that the prompt lists and the model opens with `read`."""
