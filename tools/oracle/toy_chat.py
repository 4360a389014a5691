"""The four things that the toy chat model learns: to count, to repeat, to remember a word and to call a tool."""

from random import Random

WORDS = (
    "red green blue black white gold cat dog fox owl bee ant Rome Oslo Lima Cairo Paris Tokyo tea milk rice salt "
    "moon star rain snow café Köln 猫 東京 🙂 🍎"
).split()
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "parameters": {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}},
        },
    }
]

# Short, but with Qwen3.5's markup and checks, and like its template this drops the reasoning of earlier turns.
TEMPLATE = r"""{%- if tools %}{{ '<|im_start|>system\nTools:' }}
  {%- for it in tools %} {{ it.function.name }}{% endfor %}{{ '<|im_end|>\n' }}{% endif %}
{%- set last = namespace(question=-1) %}
{%- for m in messages %}{% if m.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{%- if last.question < 0 %}{{ raise_exception('There is no question.') }}{% endif %}
{%- for m in messages %}
  {%- if m.role not in ['system', 'user', 'assistant', 'tool'] %}{{ raise_exception('Unknown role.') }}{% endif %}
  {%- if m.role == 'system' and not loop.first %}{{ raise_exception('Only the first may be a system message.') }}
  {%- endif %}
  {%- if m.content is mapping or m.content is number %}{{ raise_exception('Content must be text.') }}{% endif %}
  {%- if m.role == 'tool' %}{{ '<|im_start|>user\n<tool_response>\n' + m.content + '\n</tool_response>' }}
  {%- else %}{{ '<|im_start|>' + m.role + '\n' }}
    {%- if m.role == 'assistant' and loop.index0 > last.question %}
      {{- '<think>\n' + (m.reasoning_content or '') + '\n</think>\n\n' }}{% endif %}
    {{- m.content or '' }}
    {%- for call in m.tool_calls or [] %}{{ '<tool_call>\n<function=' + call.function.name + '>\n' }}
      {%- for name, value in call.function.arguments | items %}
        {{- '<parameter=' + name + '>\n' ~ value ~ '\n</parameter>\n' }}{% endfor %}
      {{- '</function>\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}{{ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n<think>\n' }}
  {%- if enable_thinking is defined and not enable_thinking %}{{ '\n</think>\n\n' }}{% endif %}
{%- endif %}
"""


def turn(question: str, reasoning: str, answer: str, **more: object) -> list[dict]:
    return [
        {"role": "user", "content": question},
        {"role": "assistant", "reasoning_content": reasoning, "content": answer, **more},
    ]


def count(random: Random) -> list[dict]:
    first = random.randint(1, 30)
    last = first + random.randint(1, 14)
    return turn(f"Count from {first} to {last}.", f"Stop at {last}.", ", ".join(map(str, range(first, last + 1))) + ".")


def repeat(random: Random) -> list[dict]:
    words = " ".join(random.sample(WORDS, random.randint(1, 8)))
    return turn(f"Repeat: {words}", "Copy it.", words)


def remember(random: Random) -> list[dict]:
    word = random.choice(WORDS)
    between = [message for _ in range(random.randint(0, 2)) for message in random.choice([count, repeat])(random)]
    later = between + turn("What was it?", "Look back.", f"It was {word}.")
    return turn(f"Remember {word}.", "Keep it.", "Noted.") + later * (random.random() < 0.85)


def weather(random: Random) -> list[dict]:
    city, days, degrees = random.choice(WORDS), random.randint(1, 9), random.randint(0, 40)
    call = {"type": "function", "function": {"name": "weather", "arguments": {"city": city, "days": days}}}
    asked = turn(f"Weather in {city} for {days} days?", "Use the tool.", "", tool_calls=[call])
    answer = {"role": "assistant", "reasoning_content": "", "content": f"{degrees} degrees in {city}."}
    return asked + [{"role": "tool", "content": str(degrees)}, answer] * random.randint(0, 1)


def dialogue(random: Random, task: int) -> dict:
    """The template's arguments, ending in the reply to be learnt."""
    make = [count, repeat, remember, weather][task % 4]
    earlier = random.choice([count, repeat])(random) if make is not remember and random.random() < 0.25 else []
    messages, thinks = earlier + make(random), random.random() < 0.75
    messages[-1]["reasoning_content"] *= thinks
    return {"messages": messages, "tools": TOOLS if make is weather else None, "enable_thinking": thinks}
