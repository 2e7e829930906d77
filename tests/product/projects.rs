//! Projects, used in place and deployed to a conductor.

use serde_json::json;

use crate::history::{NOISY, PADDED, field};
use crate::sandbox::Sandbox;
use crate::services::Cluster;

const PROJECT: &str = "project: shop
variables:
  GREETING: hello
  TOKEN: {file: .token, secret: true}
parameter_sets:
  place:
    city: Leeds
    floor: {type: int32, default: 1}
functions:
  Loud(text): UpCase(text)
messages:
  - {id: read_file.layout, action: demote}
retention: {runs: 2}
";

const GREET: &str = "name: greet
parameters:
  place: {type: set}
  word: {env: GREETING}
  token: {env: TOKEN}
after: echo $GREETING ${token} > said.txt; echo $TOKEN >&2
stages:
  one: {type: row_generator, rows: 1, columns: {n: int8}}
  said: {type: transformer, input: one, columns: {text: 'Loud(word) || place.city', floor: place.floor}}
  out: {type: write_file, input: said, path: out.csv}
";

fn lay_out(sandbox: &Sandbox) {
    let live = "\u{FEFF}# The head office\r\ncity = \"York\"\r\n\r\nfloor=3\r\n";
    for (name, text) in [
        ("project.yaml", PROJECT),
        ("jobs/a.yaml", GREET),
        ("jobs/noisy.yaml", NOISY),
        ("padded.csv", PADDED),
        ("values/place/live", live),
        ("values/place/wrong", "town=York"),
        (".token", "open-sesame\n"),
    ] {
        sandbox.write(&format!("shop/{name}"), text);
    }
}

#[test]
fn a_value_comes_from_the_command_a_value_file_the_project_or_a_default() {
    let sandbox = Sandbox::new();
    lay_out(&sandbox);
    let ended = sandbox.tutti("run shop/jobs/a.yaml -p place=live -p place.floor=9").succeeded();
    assert_eq!(sandbox.read("out.csv"), "text,floor\nHELLOYork,9\n");
    assert_eq!(sandbox.read("said.txt"), "hello open-sesame\n");
    assert!(ended.stderr.contains("after the job: ********"), "{}", ended.stderr);
    let shown = sandbox.shown(1);
    let parameters = shown["parameters"].as_array().unwrap();
    assert_eq!(field(parameters, "value"), json!(["live", "York", "9", "hello", "********"]));
    let origins: Vec<_> = parameters.iter().map(|own| own["origin"].clone()).collect();
    assert_eq!(field(&origins, "kind"), json!(["given", "value_file", "given", "project", "project"]));
    assert_eq!(shown["project"], "shop");

    for (options, message) in [
        ("greet -p place=lve", "the set has no value file `lve`"),
        ("greet -p place=../place/live", "the set has no value file"),
        ("greet -p place=wrong", "unknown member of the set `place` `town`"),
        ("greet -p place.cty=x", "did you mean `place.city`"),
        ("gret", "did you mean `greet`"),
        ("greet --invocation ../x", "cannot be an invocation id"),
    ] {
        let ended = sandbox.tutti(&format!("run --project shop {options}"));
        assert!(ended.status == Some(2) && ended.stderr.contains(message), "{options}: {}", ended.stderr);
    }
}

#[test]
fn a_registered_project_has_settings_of_its_own_and_keeps_few_runs() {
    let sandbox = Sandbox::new();
    lay_out(&sandbox);
    sandbox.write("padded.csv", PADDED);
    sandbox.tutti("project add shop --name north").succeeded();
    assert_eq!(field(&sandbox.objects("project jobs --project north"), "name"), json!(["greet", "noisy"]));
    sandbox.tutti("project set GREETING hi --project north").succeeded();
    assert_eq!(field(&sandbox.objects("project variables --project north"), "value"), json!(["hi", "********"]));
    sandbox.tutti("run greet --project north").succeeded();
    assert_eq!(sandbox.read("out.csv"), "text,floor\nHILeeds,1\n");
    assert_eq!(sandbox.read("shop/project.yaml"), PROJECT);

    for options in ["", "", "--no-project-handlers"] {
        sandbox.tutti(&format!("run noisy --project north {options}")).succeeded();
    }
    let runs = sandbox.objects("runs list --project north --job noisy");
    assert_eq!(json!([field(&runs, "wave"), field(&runs, "warnings")]), json!([[3, 2], [1, 0]]));

    sandbox.write("shop/old/greet.yaml", GREET);
    assert!(sandbox.tutti("run greet --project north").stderr.contains("both jobs/a.yaml and old/greet.yaml"));
    sandbox.write("shop/project.yaml", PROJECT.to_owned() + "ignore: old\n");
    sandbox.tutti("check shop/jobs/a.yaml").succeeded();
    sandbox.tutti("project describe greet --project north").succeeded();
    sandbox.tutti("project remove north").succeeded();
    assert!(sandbox.objects("project list").is_empty() && sandbox.path("shop/jobs/a.yaml").exists());
}

#[test]
fn a_deployed_project_runs_without_its_directory() {
    let cluster = Cluster::start(1, "");
    let sandbox = &cluster.sandbox;
    lay_out(sandbox);
    cluster.tutti("run shop/jobs/a.yaml -p place=live").succeeded();
    assert_eq!(sandbox.read("out.csv"), "text,floor\nHELLOYork,3\n");

    sandbox.write("data/padded.csv", PADDED);
    sandbox.write("token", "other-secret");
    cluster.tutti("project deploy shop --directory data").succeeded();
    // The directory of that name has the token, but it is the conductor's project that is meant.
    assert!(cluster.tutti("run greet --project shop").stderr.contains("the parameter `token` has no value"));
    std::fs::remove_dir_all(sandbox.path("shop")).unwrap();
    cluster.tutti("project set TOKEN --secret --file token --project shop").succeeded();
    cluster.tutti("run greet --project shop --invocation x -p place=live").succeeded();
    assert_eq!(sandbox.read("data/out.csv"), "text,floor\nHELLOYork,3\n");
    assert_eq!(sandbox.read("data/said.txt"), "hello other-secret\n");
    cluster.tutti("runs rerun 2 -p word=bye").succeeded();
    assert_eq!(sandbox.read("data/out.csv"), "text,floor\nBYEYork,3\n");
    assert!(!cluster.tutti("runs log --project shop").succeeded().stdout.contains("other-secret"));
    cluster.tutti("run noisy --project shop --validate").succeeded();
    cluster.tutti("run noisy --project shop --no-project-handlers --warning-limit 1").failed_with("warning limit of 1");
    cluster.tutti("runs reset noisy --project shop").succeeded();
    assert_eq!(field(&cluster.tutti("runs status --json").objects(), "id"), json!([1, 3, 6]));

    cluster.sandbox.tutti("certificates ../home/certificates --read-only bo").succeeded();
    let as_reader = |command: &str| cluster.tutti(&format!("{command} --credentials ../home/certificates/bo.pem"));
    as_reader("project jobs --project shop").succeeded();
    as_reader("project remove shop").failed_with("may not change projects");
    as_reader("runs purge --keep-runs 0").failed_with("may not change the history");
}

#[test]
fn variables_reach_the_players_of_every_host() {
    let cluster = Cluster::start(1, "");
    cluster.sandbox.write("shop/project.yaml", "project: shop\nvariables: {REGION: north}");
    cluster.sandbox.write(
        "shop/where.yaml",
        "stages:
           rows: {type: row_generator, rows: 1, columns: {n: int32}}
           seen: {type: transformer, input: rows, add: {region: \"GetEnvironment('REGION')\"}}
           out: {type: write_file, input: seen, path: out.csv}",
    );
    cluster.tutti("run shop/where.yaml").succeeded();
    assert_eq!(cluster.sandbox.read("out.csv"), "n,region\n0,north\n");
}

#[test]
fn a_conductor_repeats_a_submitted_job_from_its_record() {
    let cluster = Cluster::start(1, "");
    cluster.tutti("run job.yaml").succeeded();
    std::fs::remove_file(cluster.sandbox.path("job.yaml")).unwrap();
    cluster.tutti("runs rerun 1 -p out=again.csv").succeeded();
    assert_eq!(cluster.sandbox.read("again.csv"), cluster.sandbox.read("out.csv"));
}
