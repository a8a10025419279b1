import numpy as np
from polars.testing import assert_frame_equal

import clickwise
from clickwise.data.log import ClickLog


def test_a_compacted_subset_is_coded_as_if_it_had_been_read_alone():
    log = clickwise.simulate(300, 200).log
    subset = log.select_pages(np.arange(300) % 7 == 0).compacted()
    alone = ClickLog.from_clean_table(subset.table)
    assert subset.pairs.height < log.pairs.height / 2
    assert_frame_equal(subset.pairs, alone.pairs)
    assert_frame_equal(subset.queries, alone.queries)
    assert (subset.pair == alone.pair).all() and (subset.page_query == alone.page_query).all()
