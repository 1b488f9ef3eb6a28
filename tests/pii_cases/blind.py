"""Texts written and model-labelled from the labelling rules alone, without sight of the detectors.

A value is marked `«type:value»`. `@NAME@` stands for a fake credential, which is built from pieces,
`⏎` for a newline and `→` for a tab.
"""
# ruff: noqa: E501

import re

_RANDOM = "q7Zk2LmP9xWv4RtB8nYc3HdF6sJg1AeU5oKi0TzXbN" * 3
_DASHES = "-" * 5
_KEY = [f"{_DASHES}BEGIN EC PRIVATE" + f" KEY{_DASHES}", _RANDOM[:64], _RANDOM[9:40] + "=="]
_KEY.append(_KEY[0].replace("BEGIN", "END"))
_FAKES = {
    "OPENAI": "sk-" + "proj-" + _RANDOM[:30] + "_" + _RANDOM[3:40],
    "ANTHROPIC": "sk-" + "ant-api03-" + _RANDOM[:93] + "AA",
    "AWS": "AS" + "IA" + "Q7ZK2LMP4XWV4RTB",
    "GITHUB": "gh" + "s_" + _RANDOM[:36],
    "PAT": "github" + "_pat_" + _RANDOM[:22] + "_" + _RANDOM[:59],
    "GITLAB": "gl" + "pat-" + _RANDOM[:20],
    "SLACK": "xo" + "xp-" + "2048117733-2048117790-" + _RANDOM[:24],
    "GOOGLE": "AI" + "za" + _RANDOM[:35],
    "STRIPE": "sk_" + "test_" + _RANDOM[:24],
    "HF": "h" + "f_" + re.sub(r"\d", "", _RANDOM)[:34],
    "NPM": "np" + "m_" + _RANDOM[:36],
    "SENDGRID": "S" + "G." + _RANDOM[:22] + "." + _RANDOM[:43],
    "JWT": "ey" + "JhbGciOiJIUzI1NiJ9." + "ey" + "JzdWIiOiI0MiJ9." + _RANDOM[:43],
    "KEY": "\n".join(_KEY),
    "ESCAPED": "\\n".join(_KEY),
    "RANDOM": _RANDOM[:28],
}

_TEXTS = r"""
Mar  3 10:22:41 gw sshd[4121]: Failed password for invalid user admin from «ip:198.51.100.77» port 51234 ssh2
«ip:203.0.113.18» - - [03/Mar/2026:10:22:41 +0000] "GET /a HTTP/1.1" 200 5120 "-" "Mozilla/5.0 Chrome/126.0.0.0 Safari/537.36"
postfix/smtp[88]: 4F2A1: to=<«email:k.okafor@mail.example.net»>, relay=mx.example.net[«ip:192.0.2.25»]:25, delay=0.42, dsn=2.0.0
dnsmasq-dhcp: DHCPACK(br0) «ip:192.168.4.31» «mac_address:a4:83:e7:1c:90:2d» laptop
inet «ip:172.20.1.6»/16 netmask 255.255.0.0⏎inet6 «ip:fe80::a683:e7ff:fe1c:902d»%en0⏎link/ether «mac_address:02:42:ac:14:01:06» brd ff:ff:ff:ff:ff:ff
level=warn msg="dial tcp [«ip:2001:db8:4::1f»]:5432: i/o timeout" attempt=3 ts=1772533361.204
Vlan10   «mac_address:00d0.58ab.12ef»   DYNAMIC   Gi1/0/14
Physical Address. . . . . : «mac_address:3C-52-82-0A-BB-7E»⏎Default Gateway . . . . . : «ip:10.14.0.1»
X-Forwarded-For: «ip:198.51.100.4»,«ip:10.2.3.4», «ip:2001:db8::8a2e:370:7334»
IN=eth0 SRC=«ip:203.0.113.200» DST=«ip:10.0.0.12» LEN=60 TTL=52 ID=54321 SPT=443
Blocked the range «ip:192.0.2.10»-«ip:192.0.2.20» this morning.
The server moved to «ip:198.51.100.9». Old one is gone.
listening on 0.0.0.0:8080, [::]:8080, 127.0.1.1:53 and [::1]:9000
Upgraded to version 4.12.0.3 and pinned pywin==3.0.6.1; firmware v10.2.4.18 is next.
OID 1.3.6.1.4.1.311 and 300.12.4.1 are not addresses
std::vec::Vec<u8> and dead::beef::cafe() and xs[1::2] and Face::add
elapsed 00:12:45.120, eta 01:02:03, ratio 16:9
SHA1 Fingerprint=5E:FF:56:A2:AF:15:88:25:D4:0B:7C:31:9A:E0:44:12:8C:6D:3B:F1
device id a483e71c902d, null route 00:00:00:00:00:00
request_id=3f2b8c1e-4111-4111-8111-411111111111 took 0.4111111111111111 s
INFO sms sent to=«phone:+447700900123» segments=1 cost=+0.0420
charge failed card=«credit_card:5555555555554444» exp=04/29 cvv=123 amount=12900
ts=1772533361204 snowflake=1212161655442411520 offset=9876543210
GET /reset?email=«email:li.wei@example.cn»&lang=zh 302
DEBUG headers={'Authorization': 'Bearer «secret:@RANDOM@»', 'Accept': '*/*'}
> Proxy-Authorization: Basic «secret:c3ZjOmh1bnRlcjJodW50ZXI=»
WWW-Authenticate: Bearer realm="api", error="invalid_token"
The API uses Bearer authentication, or Basic authentication for older clients.
connecting to amqps://worker:«secret:Tr0ub4dor-3x»@mq.example.org:5671/prod
redis://:«secret:n8Vq2xLp0s»@«ip:10.8.0.3»:6379/0
Cookie: session=«secret:@JWT@»; theme=dark
fatal: could not read from https://oauth2:«secret:@GITLAB@»@gitlab.example.org/a/b.git
usage: prompt_tokens=12840113 max_tokens=16384000 token_type=access_token
commit 9fceb02d0ae598e95dc970b74767f19372d61af8⏎Author: Zoë Brandt <«email:zoë.brandt@example.de»>⏎Date: Tue Mar 3 10:22:41 2026 +0100
@@ -1204,17 +1204,23 @@ def main():⏎+12345678
pulled nginx@sha256:4c0fdaa8b6341bfdeca5f18f7837462c80cff90527ee35ef185571e1c327beac
added @types/node@22.5.1, lodash@4.17.21, react@latest and icon@3x.webp
origin git@gitlab.example.org:team/app.git (fetch)⏎up ssh://git@code.example.org/app
root@web-01:~# whoami
id,name,mobile,joined⏎1,Ana,«phone:2025550143»,20260301⏎2,Bo,«phone:3125550188»,20260302
order_id,phone,total⏎4155550123,«phone:4155550177»,19.90
employee;SSN;zip⏎Kim;«us_ssn:536904399»;941071234⏎Lee;«us_ssn:412 55 7810»;10001
nome,cpf,telefone⏎João,«br_cpf:39053344705»,«phone:11987654321»⏎Bia,«br_cpf:11144477735»,«phone:2134567890»
姓名,手机号,身份证号⏎张伟,«phone:13912345678»,«cn_resident_id:11010519491231002X»
Name;Telefon;IBAN⏎Jörg;«phone:030 12345678»;«iban:DE89370400440532013000»
| Customer | Tel | Ticket |⏎|---|---|---|⏎| Ola | «phone:020 7946 0958» | 20794609 |
"name","note","Phone Number"⏎"Doe, Jane","a, b","«phone:6175550109»"
user→contact_phone→score⏎ana→«phone:07700 900456»→1234567890
sku,ean,qty⏎A1,4006381333931,12⏎A2,5901234123457,3
account,routing,balance⏎123456789,021000021,1500.00
email,card⏎«email:a.b@example.org»,«credit_card:378282246310005»⏎«email:c+d@example.org»,«credit_card:6011111111111117»
host|ip|mac⏎db|«ip:10.1.1.5»|«mac_address:52:54:00:12:34:56»
«email:ana@example.org»|«email:rui@example.org»|active
date,tracking,phone⏎2026-03-03,9400111899223197428490,«phone:(646) 555-0131»
 id |   phone    | visits⏎----+------------+--------⏎  7 | «phone:9175550164» |     12
username,password⏎ana,********
lat,lon,alt⏎-23.5505199,-46.6333094,760⏎+48.1371079,+11.5753822,519
{"customer":{"phoneNumber":"«phone:4085550112»","orderNumber":"4085550113"}}
{"ssn": «us_ssn:536904399», "employee_no": 536904398}
{"body":"Hi,\n«email:nina@example.org»\n«credit_card:4012888888881881»\tthanks"}
{"type":"service_account","private_key":"«secret:@ESCAPED@»\n","client_email":"«email:ci@proj.iam.example.com»"}
{"access_token":"«secret:@RANDOM@»","token_type":"Bearer","expires_in":3600}
{"clientSecret": "«secret:b9~Qx.4Lm_t7Zr»", "clientId": "0b6f1c52-8d1e-4c0a-9b55-1f6f0e2f7a11"}
{"password": null, "token": "", "secret": "****************"}
{"payload":"{\"password\":\"«secret:w1nter-Is-here»\",\"tel\":\"«phone:5035550147»\"}"}
{"phones": ["«phone:2065550101»", "«phone:2065550102»"], "count": 2}
{"cpf":"«br_cpf:390533447-05»","cnpj":"11.222.333/0001-81","cep":"01310-100"}
{"created": 1772533361, "updated_ms": 1772533361204, "size": 13800138}
{"apiKey":"«secret:5f2b8c1e-77aa-4c0a-9b55-1f6f0e2f7a11»"}
{"password": {"type": "string", "minLength": 12}}
{"iban":"«iban:gb82west12345698765432»","bic":"NWBKGB2L","vat":"DE123456789"}
{'to': '«email:o'connor@example.ie»', 'fax': '«phone:+353 1 555 0199»'}
{"email":"[REDACTED_EMAIL]","card":"****-****-****-4242","ssn":"***-**-4399"}
{"version":"1.0.0.0","assembly":"Acme, Version=4.0.3.1, Culture=neutral"}
{"手机": "«phone:186-1234-5678»", "订单号": "202603031022410001"}
{"integrity":"sha512-Kx4111111111111111Zq+13800138000aQ=="}
db:⏎  host: «ip:10.20.0.4»⏎  password: «secret:s3cr3t!Horse»  # rotate⏎  port: 5432
env:⏎  GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}⏎  password: "{{ vault_db_password }}"
tls:⏎  key: |⏎«secret:@KEY@»⏎  verify: true
contact:⏎  phone: '«phone:0171 2345678»'⏎  mail: «email:OPS@EXAMPLE.ORG»
secretName: web-tls-certificate⏎automountServiceAccountToken: false
smtp_passwd: '«secret:it is a long one 9»'
api_key: <your-api-key>⏎secret_key: your-secret-key-here⏎password: changeme
allowed:⏎  - 192.168.10.0/24⏎  - 0.0.0.0/0⏎  - 127.0.0.1
image: registry.example.org/app:2.14.0⏎checksum: d41d8cd98f00b204e9800998ecf8427e
password:⏎username: administrator
OPENAI_API_KEY=«secret:@OPENAI@»⏎MODEL=gpt-large
export ANTHROPIC_API_KEY="«secret:@ANTHROPIC@»"
AWS_ACCESS_KEY_ID=«secret:@AWS@»⏎AWS_SECRET_ACCESS_KEY=«secret:@RANDOM@/k+Lm2Pq9Rs1»⏎AWS_REGION=eu-west-1
DATABASE_URL=postgresql://app:«secret:p%40ssW0rd77»@db.example.org/app
MYSQL_PWD=«secret:Sommer2026!»⏎PWD=/home/app/project
PGPASSWORD=«secret:hunter2hunter2» psql -h db -U app
DB_PASSWORD=${DB_PASSWORD}⏎API_TOKEN=$CI_JOB_TOKEN⏎SECRET_KEY=
STRIPE_KEY=«secret:@STRIPE@»⏎TOKEN_TTL=86400000⏎PASSWORD_MIN_LENGTH=12
//registry.example.org/:_authToken=«secret:@NPM@»
SENDGRID=«secret:@SENDGRID@»⏎FROM=«email:no-reply@example.com»
API_KEY=xxxxxxxxxxxxxxxx⏎OPENAI_API_KEY=sk-...
DJANGO_SECRET_KEY='«secret:k#9(v!x2@q_7$w+e^r5t)z8»'
Server=db;User Id=sa;Password=«secret:Str0ngPassw0rd»;Encrypt=true
spring.datasource.password = «secret:marmalade42»
JWT_SECRET=«secret:correcthorsebatterystaple»
deploy --api-key «secret:@RANDOM@» --region us-east-1
mysqldump --user=root --password=«secret:r00t-Pa55» shop
docker login --password-stdin registry.example.org
curl 'https://maps.example.org/api?key=«secret:@GOOGLE@»&q=cafe'
curl "https://api.example.org/v1/me?access_token=«secret:@RANDOM@»&fields=id"
curl -H "Authorization: Bearer $ACCESS_TOKEN" https://api.example.org
password = os.environ["DB_PASSWORD"]⏎token = get_token(scope)⏎api_key = settings.api_key
def login(user: str, password: SecretStr, token: Optional[str] = None): ...
client = Client(api_key=api_key, secret=client_secret, token=self._token)
const accessToken = response.data.accessToken;
login(token="«secret:@HF@»")
const password = "«secret:Blue-Falcon-88»"; // TODO remove
apiKey := "«secret:@RANDOM@»"
if password == confirmation_value:⏎    token = tokenizer.eos_token
@app.route("/a")⏎@pytest.mark.parametrize("x", [1])⏎y = weights@inputs.T
interface Login { password: string; refreshToken: RefreshToken }
$config = ['password' => '«secret:Gr33n-Tea-Pot»'];
INSERT INTO users VALUES (7,'«email:m_rossi@example.it»','«phone:+39 06 5555 0123»','«us_ssn:536-90-4399»');
<a href="mailto:«email:sales@example.co.uk»?subject=Hi">mail</a> <a href="tel:«phone:+12025550143»">call</a>
<phone>«phone:2025550178»</phone><id>2025550179</id>
MAX = 9223372036854775807; SEED = 4294967295; PRIME = 1000000007
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIq7Zk2LmP9xWv4RtB8nYc3HdF6sJg1AeU5oKi0Tz ci@runner
headers = {"Authorization": f"Bearer {access_token}"}
url = f"postgres://{user}:{password}@{host}/db"
class sk-learn-compatible-estimator-wrapper-name {}
You can reach me on «phone:415.555.0134» or at «email:jo-ann.smith@sub.example.com».
Call me at «phone:555 0134 221» after six.
my cell is «phone:6465550199», text anytime
Office: «phone:+44 (0)20 7946 0321» ext. 204
Toll free «phone:1-800-555-0175», Mon-Fri 9-17.
Try «phone:+1 (303) 555-0162»/«phone:+1 (303) 555-0163».
WhatsApp «phone:+91 98765 43210» 24 hours a day
Ring «phone:+33 1 99 00 12 34».
Your order number is 202-555-0143 and ticket #4155550123 is closed.
I called on 2026-03-03 at 10:22 about invoice 88412907.
Call 911 or text 72345 for help.
The call lasted 12345678 ms and returned 20480000 bytes.
Revenue rose by +12 345 678.90 to 1,234,567,890.
ISBN 978-3-16-148410-0, ZIP 94107-1234, EIN 12-3456789
My social security number is «us_ssn:536 90 4399», born 1984.
SSN: «us_ssn:412.55.7810»
The form says «us_ssn:412-55-7810», is that right?
Not valid: 000-12-3456, 666-12-3456, 912-34-5678, 412-00-7810, 412-55-0000.
Part AB-412-55-7810-C is back in stock; lot 412557810.
Use my Amex «credit_card:3714 496353 98431», expires 09/28.
Card «credit_card:4242-4242-4242-4242» 12/27 123
room 1204 «credit_card:5105 1051 0510 5100» was charged twice
Diners «credit_card:3056 930902 5904» and JCB «credit_card:3530.1113.3330.0000»
Mastercard «credit_card:2223003122003222».
I typed 4242 4242 4242 4241 by mistake; the card ends in 4242.
IMEI 490154203237518 was reported stolen
Wire it to «iban:FR14 2004 1010 0505 0001 3M02 606» TODAY please
IBAN «iban:BE68 5390 0754 7034» BIC GKCCBEBB
(«iban:NL91-ABNA-0417-1643-00»)
GB82 WEST 1234 5698 7654 33 was rejected by the bank.
Ping @maria.lopez or @team-infra, meet@5pm
Write to "«email:first.last%dept@example.museum»", not to me...«email:x1@example.io»!
here's the bot token «secret:@SLACK@» don't share it
I pasted `«secret:@PAT@»` and («secret:@GITHUB@») by accident.
Forgot your password: click the link below.
Password: required, at least twelve characters
wifi password: «secret:Purple7Giraffe»
请联系«email:wang.fang@example.com.cn»或拨打«phone:15812345678»咨询。
我的手机是«phone:１３９１２３４５６７８»，谢谢
电话：«phone:010-65551234»，传真：«phone:021-55556789»
客服热线«phone:400-820-8820»转2
联系人李娜 «phone:+86 139 1234 5678»（微信同号）
身份证«cn_resident_id:440524188001010014»已核验
证件号码：«cn_resident_id:110105 19491231 002x»。
号码110105194912310021校验失败，旧号110105491231002
统一社会信用代码91350100M000100Y43，邮编100080
银联卡号«credit_card:6200 0000 0000 0005»，余额12000元
服务器地址为«ip:172.16.8.20»，网卡«mac_address:B8-27-EB-4F-10-9C»。
数据库密码：«secret:Zx9!kq27Lm»，请勿外传
订单号：13912345678，已发货
快递单号 773012345678901，金额￥13,800.00
升级到版本 2.10.4.1 后恢复正常
卡号«credit_card:４１１１　１１１１　１１１１　１１１１»
Meu CPF é «br_cpf:390.533.447-05» e o celular é «phone:(21) 99876-5432».
cpf do titular «br_cpf:111 444 777 35»
O documento «br_cpf:111.444.777-35» consta no cadastro.
CPF 111.111.111-11 e 390.533.447-06 são inválidos.
Ligue para «phone:3456-7890» amanhã.
Me chama no zap: «phone:11 98765-4321»
Fixo «phone:(31) 3222-1100», e-mail «email:conceição@example.com.br».
Pedido 39053344705 no valor de R$ 1.234.567,89, CEP 04538-133
senha: «secret:Flamengo@2026»
A senha: obrigatória para todos os usuários
Telefone para contato: «phone:+55 (11) 4002-8922»
Protocolo 2026030312345 aberto em 03/03/2026
Rufen Sie mich unter «phone:089/1234567» an.
Tel.: «phone:(030) 123 456 78», Fax: «phone:+49 30 1234567-89»
Meine Handynummer lautet «phone:0151 23456789».
Bitte auf «iban:AT61 1904 3002 3457 3201» überweisen, Verwendungszweck 20260303.
Konto «iban:CH93 0076 2011 6238 5295 7» bei der Bank
Passwort: «secret:Grüne-Wiese-77»
Rechnungsnummer 0301234567 vom 03.03.2026 über 12.345,67 €
E-Mail an «email:jürgen.müller@example.de»; USt-IdNr. DE811907980
Rufnummer «phone:0221 9876543», PLZ 50667
Das Passwort: mindestens zwölf Zeichen
Mobil: «phone:+49 171 2345678»
"""


def _record(line):
    line = line.replace("⏎", "\n").replace("→", "\t")
    line = re.sub(r"@([A-Z]+)@", lambda found: _FAKES[found[1]], line)
    text, spans = "", []
    for before, kind, value in re.findall(r"([^«]*)(?:«(\w+):([^»]*)»)?", line):
        text += before + value
        if kind:
            spans.append((len(text) - len(value), len(text), kind))
    return text, spans


RECORDS = [_record(line) for line in _TEXTS.strip().split("\n")]
