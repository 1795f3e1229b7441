"""Text for invented conversations.

Code and sentences come from Python's standard library, so that letters are as frequent and text is as compressible
as in real work. Random words would be neither.
"""

import base64
import re
import sysconfig
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random

CHINESE_WORDS = re.findall(
    r"\S+",
    """的 了 在 是 我们 这个 可以 需要 已经 没有 文件 测试 代码 函数 问题 修改 添加 删除 运行 检查 配置 数据 接口 错误
    返回 请求 用户 页面 组件 模块 依赖 版本 分支 提交 合并 部署 日志 缓存 索引 查询 字段 类型 参数 变量 路径 目录 脚本
    环境 服务 权限 登录 订单 价格 列表 表单 按钮 样式 布局 性能 内存 线程 队列 超时 重试 异常 因为 所以 但是 如果 然后
    首先 最后 现在 应该 建议 确认 发现 导致 解决 实现 支持 处理 生成 读取 写入 移动 移除 转换 更新 保存 加载 通过 失败
    ， ， ， 。 。 ： 、""",
)
_SENTENCE = re.compile(r"[A-Z][a-z]*(?: [\w'\"(),-]+){4,30}\.")
_BULLETS = ("\n\n", "\n- ", "\n- **Note** — ", "\n\n## ", " → ", "\n✅ ")
_LEVELS = ("INFO", "INFO", "DEBUG", "WARN", "\x1b[32mPASSED\x1b[0m", "\x1b[31mFAILED\x1b[0m", "✓")
_FREQUENT = re.findall(r"\w+", "the to of is in not and for a with file test be value error could close return über")
_SYLLABLES = [first + second for first in "bcdfghlmnprstv" for second in ("a", "e", "i", "o", "u", "ar", "en")] + ["é"]


class Corpus:
    def __init__(self, modules: int | None) -> None:
        library = Path(sysconfig.get_path("stdlib"))
        files = [*library.glob("*.py"), *library.glob("asyncio/*.py"), *library.glob("email/*.py")]
        self._code = "".join(path.read_text("utf-8") for path in sorted(files)[:modules])
        self._sentences = _SENTENCE.findall(re.sub(r"[\s#]+", " ", self._code))
        self._names = sorted(set(re.findall(r"def (\w{4,})", self._code)))
        chance = Random(0)
        self._log = "".join(self._log_line(chance) for _ in range(len(self._code) // 100))
        self._noise = base64.b64encode(chance.randbytes(len(self._code))).decode()

    def name(self, chance: Random) -> str:
        return chance.choice(self._names)

    def code(self, chance: Random, length: int) -> str:
        return _cut(self._code, chance, length)

    def log(self, chance: Random, length: int) -> str:
        return _cut(self._log, chance, length)

    def noise(self, chance: Random, length: int) -> str:
        """Signatures and encrypted reasoning."""
        return _cut(self._noise, chance, length)

    def prose(self, chance: Random, length: int, in_chinese: bool = False) -> str:
        """About `length` bytes of Markdown."""
        parts = []
        while length > 0:
            roll = chance.random()
            if roll < 0.03 and length > 300:
                part = f"\n```python\n{self.code(chance, 250)}\n```\n"
            elif roll < 0.2:
                part = f"`{self.name(chance)}()` "
            elif roll < 0.35 and parts:
                part = chance.choice(_BULLETS)
            else:
                part = "".join(chance.choices(CHINESE_WORDS, k=10)) if in_chinese else chance.choice(self._sentences)
            parts.append(part)
            length -= len(part.encode())
        return " ".join(parts)

    def _log_line(self, chance: Random) -> str:
        place = f"src/{self.name(chance)}.py:{chance.randrange(900)}"
        said = self.prose(chance, 1, in_chinese=chance.random() < 0.03)
        return f"{chance.uniform(0, 99):.3f}s {chance.choice(_LEVELS)}\t{place} {said}\n"


class Invented(Corpus):
    """Unlike the other in all that an index could lean on: 50,000 made-up words as frequent as Zipf's law has them,
    some with accents, and logs full of ids and numbers."""

    def __init__(self, lines: int) -> None:
        chance = Random(0)
        made_up = ("".join(chance.choices(_SYLLABLES, k=chance.randint(1, 4))) for _ in range(50_000))
        words = [*_FREQUENT, *made_up]
        weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))

        def some(least: int, most: int) -> list[str]:
            return chance.choices(words, cum_weights=weights, k=chance.randint(least, most))

        def log_line() -> str:
            facts = f'"id":"{chance.getrandbits(32):08x}","ms":{chance.randrange(900)}'
            return f'{chance.choice(_LEVELS)} {{{facts},"msg":"{" ".join(some(5, 14))}"}}\n'

        self._names = ["".join(map(str.title, some(2, 2))) for _ in range(5000)]
        self._sentences = [" ".join(some(5, 20)).capitalize() + "." for _ in range(lines // 4)]
        self._code = "".join(
            f"    const {some(1, 1)[0]} = await {self.name(chance)}({', '.join(some(0, 3))});\n" for _ in range(lines)
        )
        self._log = "".join(log_line() for _ in range(lines))
        self._noise = base64.b64encode(chance.randbytes(len(self._code))).decode()


@cache
def corpus(modules: int | None = None, invented: bool = False) -> Corpus:
    """`modules` makes a small one."""
    return Invented((modules or 400) * 500) if invented else Corpus(modules)


def _cut(text: str, chance: Random, length: int) -> str:
    if length >= len(text):
        return (text * (length // len(text) + 1))[:length]
    start = chance.randrange(len(text) - length)
    return text[start : start + length]
