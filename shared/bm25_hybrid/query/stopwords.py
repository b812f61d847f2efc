"""Function and question words. Queries weigh them lightly; the index keeps them."""

import re

ENGLISH = frozenset(
    """
    a about after again all also am an and any anybody anyone anything are aren't as at be because
    been before being both but by can can't cannot could couldn't did didn't do does doesn't doing
    don't during each for from had hadn't has hasn't have haven't having he hello her here hers hey
    hi him his how i i'd i'll i'm i've if in into is isn't it its just me might more most much must
    my no nor not of on or other our ours please shall she should shouldn't so some somebody someone
    something such than thanks that the their theirs them then there these they they're they've
    this those through to too us very was wasn't we we'd we'll we're we've were weren't what when
    where whether which while who whom whose why will with won't would wouldn't you you'd you'll
    you're you've your yours
    """.split()  # noqa: SIM905
)

CHINESE = frozenset(
    """
    的 地 得 之 了 着 过 吗 呢 吧 啊 呀 嘛 哦 啦 么 呗 哈
    是 有 在 为 和 与 及 或 而 但 且 并 把 被 给 对 从 向 于 以 由 跟 让 将 所 等 到
    也 都 就 还 又 才 很 太 更 最 再 不 没 会 能 要 可 该 应 想 请 个 些 一
    我 你 您 他 她 它 这 那 其 此 我们 你们 他们 她们 它们 咱们 大家 自己
    这个 那个 这些 那些 这样 那样 这种 那种 这里 那里 这么 那么 这是 那是 一个 一下 一些 一种
    什么 啥 谁 哪 几 何 咋 怎 怎么 怎样 怎么样 怎么办 咋办 怎么回事 如何 为什么 为何 为啥 什么样
    哪个 哪些 哪里 哪儿 哪种 哪位 哪一 哪家 多少 几个 多久 何时 何处 何种 是否 能否 可否
    是不是 有没有 能不能 可不可以 会不会 要不要 请问 你好 您好 谢谢 帮我
    可以 能够 应该 没有 不是 就是 还是 或者 以及 但是 而且 并且 因为 所以 如果 虽然 然后
    关于 对于 已经 到底 究竟 的话 时候
    """.split()  # noqa: SIM905
)

CHINESE_LIGHT = frozenset("上下中里内外前后时年月日天用做去来说看叫算办好大小多少人种次")

JAPANESE = frozenset(
    """
    の は が を に へ と で も や か な ね よ から まで より には では とは での への との のは
    です ます ですか ますか でしょうか ください する した して される された ある いる なる
    どこ いつ だれ なに なぜ どの どれ どう 何 谁
    """.split()  # noqa: SIM905
)

# Endings vary too much for a list: 어디에, 어디서, 있나요, 있습니까.
KOREAN = re.compile(
    "(?:어디|무엇|언제|누구|어떻|어떤|얼마|무슨|뭐|뭔|왜|있|없|알려|궁금)[가-힣]{0,4}"
    "|(?:하|되|인|합|됩|입|할|될)(?:나요|가요|니까|니다|까요|는지)|주세요|누가|몇|수|것|및|이|그|저|좀"
)
