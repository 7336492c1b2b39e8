"""What UP5 (Hua et al., 2024) describes: probes, counterfactually-fair prompts and their training."""
