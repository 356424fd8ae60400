# Ways to write a secret, by the suffix of the file that each is planted in. § stands for the secret.
# The held-out forms had no part in shaping the rules. Before changing a rule to suit one of them,
# move it to `tuned` and write a new one.

held out:
  .py:
    - 'mailbox = MailBox("imap.internal").login("reports", "§", "INBOX")'
    - 'es = Elasticsearch(hosts, basic_auth=("elastic", "§"))'
    - 'gmaps = googlemaps.Client("§")'
    - 'assert hmac.compare_digest(given, "§")'
    - "@task\ndef sync(c, bucket=\"media\", access=\"§\"):\n    pass"
    - 'app.config.update(SECRET_KEY=os.getenv("SECRET_KEY") or "§")'
    - 'driver.find_element(By.ID, "pwd").send_keys("§")'
  .js:
    - "const stripe = require('stripe')('§');"
    - "localStorage.setItem('accessToken', '§');"
    - "const { SESSION_SECRET = '§' } = process.env;"
    - "CryptoJS.AES.encrypt(JSON.stringify(data), '§').toString();"
    - "const pusher = new Pusher({ appId: '12', secret: isProd ? '§' : 'dev' });"
    - "cy.get('[type=password]').type('§');"
  .java:
    - 'new BasicAWSCredentials(accessKeyId, "§");'
    - 'Jwts.builder().setSubject(name).signWith(SignatureAlgorithm.HS512, "§").compact();'
    - "@DataSourceDefinition(\n    user = \"shop\",\n    password = \"§\"\n)"
    - 'session = jsch.getSession(user, host); session.setPassword("§".getBytes());'
  .go:
    - 'store := sessions.NewCookieStore([]byte("§"))'
    - 'viper.SetDefault("smtp.pass", "§")'
    - 'bot, err := tgbotapi.NewBotAPI("§")'
  .rb:
    - "Rails.application.config.secret_key_base = '§'"
    - "provider :github, 'shop', '§', scope: 'user'"
    - "TOKEN = <<~TEXT\n  §\nTEXT"
  .php:
    - "$mail->Password   = '§';"
    - "if ($_GET['key'] !== '§') { exit; }"
    - "ldap_bind($ldap, 'cn=admin', '§');"
  .cs:
    - '[InlineData("admin", "§")] // a valid login'
    - 'options.ClientSecret = Configuration["Google:Secret"] ?? "§";'
    - 'var cert = new X509Certificate2("site.pfx", "§");'
  .sh:
    - 'PGPASSWORD=§ psql -h db -U shop'
    - 'aws configure set aws_secret_access_key §'
    - 'keytool -genkey -alias shop -storepass §'
    - 'rabbitmqctl add_user shop §'
    - 'wget --header="PRIVATE-TOKEN: §" "$URL"'
    - "cat > .netrc <<EOF\nmachine host\nlogin ci\npassword §\nEOF"
  .yml:
    - "codecov:\n  token: §"
    - "args:\n  - --cookie-secret\n  - §"
    - "users:\n  - {name: ops, pass: \"§\", admin: true}"
    - "datasource:\n  password: ${DB_PW:§}"
    - "license: §"
  .json:
    - "\"auths\": {\n  \"registry.internal\": {\n    \"auth\": \"§\"\n  }\n},"
    - '"deploy": "surge ./dist --token §",'
  .xml:
    - "<setting name=\"SmtpPassword\" serializeAs=\"String\">\n  <value>§</value>\n</setting>"
    - '<user username="tomcat" password="§" roles="manager"/>'
    - '<Connector port="8443" keystoreFile="a.jks" keystorePass="§"/>'
  .md:
    - '- **Password:** §'
    - 'The demo account is admin / §'
  .html:
    - '<div id="map" data-api-key="§"></div>'
    - '<p>Your temporary password is <b>§</b></p>'
  .sql:
    - "EXEC sp_addlogin 'shop', '§';"
    - "UPDATE settings SET value = '§' WHERE name = 'smtp_password';"
  .tf:
    - "data = {\n  \"grafana-admin-password\" = base64encode(\"§\")\n}"
    - "set_sensitive {\n  name  = \"auth.rootPassword\"\n  value = \"§\"\n}"

tuned:
  .py:
    - 'API_KEY = "§"'
    - "SECRET_KEY = (\n    \"§\"\n)"
    - 'password: Optional[str] = f"§"'
    - 'key = os.environ.get("API_KEY", "§")'
    - 'reply = requests.get(url, auth=("svc", "§"))'
    - 'headers = {"Authorization": "Bearer §"}'
    - 'body = "{\"password\": \"§\"}"'
    - "# The token of the deploy bot\nDEPLOY = \"§\""
    - 'STRIPE = "§"  # live secret'
    - 'ftp = FTP("files.internal", "nightly", "§")'
    - 'parser.add_argument("--api-token", help="Used for the upload", default="§")'
    - "class Settings(BaseSettings):\n    signing_secret: SecretStr = Field(\n        default=SecretStr(\"§\"),\n    )"
    - 'signature = hmac.new(b"§", body, hashlib.sha256)'
    - 'cipher = Fernet("§")'
    - "if request.headers.get(\"X-Admin-Token\") != \"§\":\n    abort(403)"
    - "USERS = {\n    # name: password\n    \"ops\": \"§\",\n}"
    - 'client = Client(account_sid, "§")'
  .js:
    - 'const token = process.env.TOKEN || "§";'
    - 'fetch(`/api/items?api_key=§&page=${page}`);'
    - "const credentials = {\n  region: 'eu',\n  github: '§',\n};"
    - 'client.login("§");'
    - 'const session = jwt.sign({ id: user.id }, "§", { expiresIn: "1h" });'
    - 'app.use(cookieParser("§"));'
    - "await page.fill('#password', '§');"
    - 'const [apiKey, setApiKey] = useState("§");'
    - "const db = new Sequelize('shop', 'shop', '§', { dialect: 'mysql' });"
    - "xhr.setRequestHeader('X-Auth', '§');"
  .java:
    - 'DriverManager.getConnection("jdbc:mysql://db/shop", "shop", "§");'
    - "DriverManager.getConnection(\n    url,\n    \"shop\",\n    \"§\");"
    - 'client.setPassword("§");'
    - '@Value("${mail.password:§}")'
    - 'keyStore.load(stream, "§".toCharArray());'
    - "private static String clientSecret() {\n    return \"§\";\n}"
    - 'props.put("sasl.jaas.config", "PlainLoginModule required username=\"app\" password=\"§\";");'
  .go:
    - 'req.SetBasicAuth("svc", "§")'
    - 'var jwtKey = []byte("§")'
    - 'dsn := "root:§@tcp(db)/app"'
    - 'var signingKey = flag.String("signing-key", "§", "signs the cookies")'
    - "type Config struct {\n\tSecret string `env:\"SECRET\" envDefault:\"§\"`\n}"
    - 'auth := smtp.PlainAuth("", sender, "§", host)'
  .rb:
    - "ENV['API_KEY'] ||= '§'"
    - ":secret => '§',"
    - "http_basic_authenticate_with name: 'admin', password: %q(§)"
    - "ldap.bind_as(base: base, filter: filter, password: ENV.fetch('LDAP_PW') { '§' })"
    - "set :deploy_token, '§'"
  .php:
    - "$pass = '§';"
    - "$link = mysqli_connect('localhost', 'shop', '§', 'orders');"
    - "define('NONCE_SALT', '§');"
    - "$pdo = new PDO($dsn, 'shop', '§');"
    - "curl_setopt($curl, CURLOPT_USERPWD, 'shop:§');"
  .cs:
    - 'public string ApiKey { get; private set; } = "§";'
    - 'const string Db = "Server=db;User Id=sa;Password=§;Encrypt=true";'
    - 'var key = new SymmetricSecurityKey(Encoding.UTF8.GetBytes("§"));'
    - 'smtp.Credentials = new NetworkCredential("mailer", "§");'
    - 'await userManager.CreateAsync(admin, "§");'
  .sh:
    - 'DB_PASSWORD="${DB_PASSWORD:-§}"'
    - 'export SERVICE_TOKEN=§'
    - "mysql -u root -p'§' shop"
    - 'sshpass -p § ssh host'
    - 'curl -u ops:§ https://host/a'
    - 'deploy --token § --force'
    - 'echo "deploy:§" | chpasswd'
    - 'echo "§" | docker login -u ci --password-stdin'
    - 'redis-cli -h cache -a § ping'
    - 'openssl pkcs12 -export -in a.pem -passout pass:§'
    - "kubectl create secret generic shop \\\n  --namespace shop \\\n  --from-literal=stripe=§"
    - 'htpasswd -b users ops §'
  .yml:
    - "db:\n  password: §  # change it"
    - "env:\n  - name: DB_PASSWORD\n    value: \"§\""
    - "environment:\n  - MYSQL_ROOT_PASSWORD=§"
    - "kind: Secret\nmetadata:\n  name: shop\nstringData:\n  stripe: \"§\""
    - "command: [\"redis-server\", \"--requirepass\", \"§\"]"
    - "vault_token: >-\n  §"
    - "- ParameterKey: MasterUserPassword\n  ParameterValue: §"
    - "api_keys:\n  - §"
    - "wifi:\n  ssid: office\n  psk: \"§\""
  .json:
    - '"clientSecret": "§",'
    - '{"value": "§", "key": "bearerToken", "enabled": true}'
    - "\"adminPassword\": {\n  \"type\": \"securestring\",\n  \"defaultValue\": \"§\"\n},"
  .xml:
    - "<key>API_KEY</key>\n<string>§</string>"
    - '<add key="ApiKey" value="§" />'
    - '<password>§</password>'
    - "<property>\n  <name>javax.jdo.option.ConnectionPassword</name>\n  <value>§</value>\n</property>"
    - '<meta-data android:name="com.vendor.sdk.API_KEY" android:value="§" />'
    - '<string name="maps_key" translatable="false">§</string>'
    - '<password><![CDATA[§]]></password>'
  .md:
    - 'Use the token § to try it.'
    - 'Das Passwort lautet §'
    - 'Sign in as `admin` with the password `§`.'
    - "| service | user | password |\n| --- | --- | --- |\n| grafana | admin | § |"
    - "Your API key:\n\n```\n§\n```"
    - '数据库密码：§'
    - 'machine files.internal login nightly password §'
  .html:
    - '<input type="hidden" name="access_key" value="§">'
    - '<script src="https://maps.internal/js?v=3&amp;key=§"></script>'
  .sql:
    - "CREATE USER a IDENTIFIED BY '§';"
    - "INSERT INTO accounts (login, password, role) VALUES ('ops', '§', 'admin');"
    - "CREATE ROLE app WITH LOGIN ENCRYPTED PASSWORD '§';"
  .tf:
    - "variable \"db_password\" {\n  description = \"For the main database\"\n  type        = string\n  nullable    = false\n  default     = \"§\"\n}"
    - "resource \"aws_ssm_parameter\" \"db\" {\n  name  = \"/shop/db\"\n  type  = \"SecureString\"\n  value = \"§\"\n}"
    - 'admin_password = coalesce(var.override, "§")'
