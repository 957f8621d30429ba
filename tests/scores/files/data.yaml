{path: train.csv, test: test.csv}
