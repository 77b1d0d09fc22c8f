"""The classifiers, behind one interface, and the folds that they are tried on."""
