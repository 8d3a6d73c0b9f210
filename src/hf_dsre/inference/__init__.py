"""Using a trained model: loading it, predicting for bags, and extracting facts from documents."""
