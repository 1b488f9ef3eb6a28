"""Terminal output. In a case, ¦ stands for a sequence. Model-written and model-labelled."""

ESCAPES = ["\x1b", r"\u001b", r"\u001B", r"\x1b", r"\033", r"\e"]
SEQUENCES = [
    "\x1b[01;31m\x1b[K",  # grep
    "\x1b[m\x1b[K",
    "\x1b[0m\x1b[1;39m",  # jq
    "\x1b(B\x1b[m",  # tput
    "\x1b(B",
    "\x1b[2K\x1b[1G",
    "\x1b[1A",
    "\x1b[?25h",
    "\x1b[2 q",
    "\x1b[200~",
    "\x1b[38;2;248;248;242;48;2;100;100;100m",
    "\x1b[38:2::255:100:100m",
]
CASES = [
    "¦«email:ana@example.org»¦ ¦«email:7bo@example.org»¦",
    "¦«credit_card:4111111111111111»¦ ¦«iban:DE89370400440532013000»¦",
    "¦«ip:203.0.113.9»¦ ¦«ip:2001:db8::1»¦ ¦«mac_address:aa:bb:cc:dd:ee:f0»¦",
    "¦«us_ssn:123-45-6789»¦ ¦«phone:+1 312 555 0123»¦",
    "¦«secret:AKIA" + "Q3EGRT5LM2XWZ7PN»¦",
    "DB_¦PASSWORD¦=«secret:Zq7vLk29xw»",
    "API_¦KEY¦=¦«secret:Zq7vLk29xw»¦",
    "¦DB_PASSWORD=«secret:sunshine_moon»",
    '¦"password"¦: ¦"«secret:Zq7vLk29xw»"¦,',
    '"password": "¦«secret:Zq7vLk29xw»¦"',
    "¦password¦: ¦«secret:sunshinemoon»¦\n",
    "¦Bearer¦ ¦«secret:Zq7vLk29xw81Qa»¦ --token¦ ¦«secret:Zq7vLk29xw»",
    '¦"password"¦: ¦"${DB_PASSWORD}"¦, ¦password¦ = ¦new_password¦',
]
