"""Engines that only count words by class, and fit no model."""

WORD_PATTERN = r"\w\w+"


def _scan_with_polars(path):
    import polars as pl

    schema = {"label": pl.String, "text": pl.String}
    if path.endswith((".parquet", "parquets")):
        return pl.scan_parquet(path)
    if path.endswith(".jsonl"):
        return pl.scan_ndjson(path, schema=schema)
    if path.endswith(".csv"):
        return pl.scan_csv(path, schema=schema)
    path = f"{path}/*" if path.endswith("files") else path
    return pl.scan_csv(path, separator="\t", has_header=False, quote_char=None, schema=schema)


def count_with_polars(path, tokens="words"):
    import polars as pl

    frame = _scan_with_polars(path)
    lower = pl.col("text").str.to_lowercase()
    if tokens == "characters":
        # Regular expressions cannot overlap, so pairs come from the even and the odd positions.
        parts = [
            (lower, r"\w"),
            (lower, WORD_PATTERN[:-1]),
            (lower.str.slice(1), WORD_PATTERN[:-1]),
        ]
        matches = [text.str.extract_all(pattern) for text, pattern in parts]
        frame = frame.select("label", word=pl.concat_list(matches))
    else:
        frame = frame.select("label", word=lower.str.extract_all(WORD_PATTERN))
    words = frame.explode("word")
    if tokens == "bigrams":
        pairs = frame.select(
            "label",
            a=pl.col("word").list.head(pl.col("word").list.len().clip(1) - 1),
            b=pl.col("word").list.slice(1),
        ).explode("a", "b")
        words = pl.concat([words, pairs.select("label", word=pl.col("a") + " " + pl.col("b"))])
    counts = words.drop_nulls().group_by("label", "word").len().collect(engine="streaming")
    return counts["word"].n_unique()


def count_with_duckdb(path, tokens="words"):
    import duckdb

    table = """read_csv(?, delim='\t', quote='', escape='', header=false, auto_detect=false,
        columns={'label': 'text', 'text': 'text'})"""
    table = "read_parquet(?)" if path.endswith("parquets") else table
    path = f"{path}/*" if path.endswith(("files", "parquets")) else path
    # RE2's \w is ASCII, which is faster, and near enough for English.
    word = r"[\pL\pN_]" if tokens in ("unicode", "characters") else r"\w"
    tokens_expression = f"regexp_extract_all(lower(text), '{word}{word}+')"
    if tokens == "characters":
        tokens_expression = (
            f"regexp_extract_all(lower(text), '{word}')"
            f" || regexp_extract_all(lower(text), '{word}{word}')"
            f" || regexp_extract_all(lower(text)[2:], '{word}{word}')"
        )
    ngrams_expression = (
        "w || list_transform(w[2:], lambda x, i: w[i] || ' ' || x)" if tokens == "bigrams" else "w"
    )
    duckdb.execute(
        f"""create table counts as select label, word, count(*) from (
            select label, unnest({ngrams_expression}) word from (
                select label, {tokens_expression} w from {table}))
        group by all""",
        [path],
    )
    return duckdb.sql("select count(distinct word) from counts").fetchall()[0][0]


def count_with_chdb(path):
    """Count words by class. ClickHouse's tokens also hold single letters, and split at _."""
    import chdb

    source = f"file('{path}', 'TabSeparatedRaw', 'label String, text String')"
    counts = (
        f"select label, arrayJoin(tokens(lower(text))) word, count() from {source} group by all"
    )
    return int(str(chdb.query(f"select uniqExact(word) from ({counts})", "CSV")))
