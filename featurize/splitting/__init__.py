"""From labelled examples to splits or folds, with copies and groups kept together."""
