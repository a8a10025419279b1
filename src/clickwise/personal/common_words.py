"""English words that are common on any subject.

A small profile cannot tell that "year" is an everyday word and "yeast" is not. This list stands in for the
statistics of a large collection. Stop words are already gone by the time that it is used.
"""

from functools import cache

from clickwise.text.analysis import Analyzer

_PROSE = """
able above according across actually add added additional again against ago allow almost alone along already
although always among amount announce another answer anyone anything appear area around ask available away
back bad based basic became become began begin behind believe below best better beyond big bring brought
call came can cannot case cause certain change clear close come common complete consider contain continue
course create current daily day describe detail didn different doesn doing don done down due during earlier
early easy eight either else end enough especially etc even ever every everyone everything example expect
explain fact far feel few final find first five follow form former found four free full further gave general
get give given go goes going gone good got great group half hand happen hard having held help high higher
himself hold hour however idea important include increase instead involve isn issue itself just keep kind
knew know known large largest last late later latest lead learn least leave led left less let level life
like likely line little live long look lot low made main major make many matter may maybe mean might million
minute month move much must name near need never new next nine nothing now number off offer often ok okay
old once one only open order others out over own part particular past people per percent perhaps person
place plan point possible present previous problem provide put question quick quite rather real really
reason receive recent relate remain report require result right said same saw say second see seem seen set
seven several short show side similar simple simply since six small someone something sometimes soon special
specific start still sure take taken talk tell ten thank themselves thing think third though thought three
throughout time today together told tomorrow took top total toward try turn two type under until up upon us
use used useful usually various via want way week well went whether who whole within without won work world
year yes yesterday yet
"""
_PAGE_FURNITURE = """
account advertise amp archive article blog browse category click com comment contact content copyright edit
email faq feature guide hello hi home homepage htm html http https index info information link list log
login mail menu nbsp net news note official online org page pdf please post privacy print quot read regards
reserved resource review search section send sent share sign site skip subscribe title topic untitled update
view visit web website welcome www
"""
_CALENDAR = """
monday tuesday wednesday thursday friday saturday sunday january february march april june july august
september october november december jan feb mar apr jun jul aug sep oct nov dec pm
"""


@cache
def common_terms(language: str) -> frozenset[str]:
    """The common words as terms. Small numbers, years and single letters are common in every language."""
    numbers = [*range(101), *range(1990, 2041), "000", *(f"0{digit}" for digit in range(10))]
    neutral = " ".join(map(str, [*numbers, *"abcdefghijklmnopqrstuvwxyz", _PAGE_FURNITURE]))
    return frozenset(Analyzer(language).terms(neutral + (_PROSE + _CALENDAR) * (language == "english")))
