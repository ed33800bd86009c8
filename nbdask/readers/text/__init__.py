"""Line-oriented text formats: CSV and TSV, fastText, svmlight, and one text per line."""
