"""The linear model: a one-vs-rest SVM that is trained by dual coordinate descent."""
