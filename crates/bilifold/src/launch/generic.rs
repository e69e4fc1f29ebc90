//! Any program that reads the usual base-URL variables.

use anyhow::Result;
use bilifold_proxy::{Regions, Routes};

use super::sidecar::Assignment;
use super::{Host, Launch, Plan, network, user};

/// What `bilifold run` launches.
pub const HOST: Host = Host {
    name: "run",
    offline_commands: &[],
    one_prompt: &[],
    server: &[],
    resume: None,
    entries: |_, _| Ok(Vec::new()),
    plan,
};

/// A provider that hosts find through the environment.
#[derive(Clone, Copy)]
pub(super) struct Provider<'a> {
    /// Its route in the proxy.
    pub name: &'static str,
    /// The variables that hold its base URL; the first one that is set counts.
    pub variables: &'static [&'static str],
    /// Its base URL when none is set.
    pub default: &'a str,
    /// How that URL changes from one request to the next, for a cloud.
    pub regions: Option<&'a Regions>,
}

impl<'a> Provider<'a> {
    pub const fn new(name: &'static str, variables: &'static [&'static str], default: &'a str) -> Self {
        Self { name, variables, default, regions: None }
    }
}

pub(super) const ANTHROPIC: Provider = Provider::new("anthropic", &["ANTHROPIC_BASE_URL"], "https://api.anthropic.com");
pub(super) const OPENAI: Provider =
    Provider::new("openai", &["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1");
pub(super) const GEMINI: Provider =
    Provider::new("gemini", &["GOOGLE_GEMINI_BASE_URL"], "https://generativelanguage.googleapis.com");

fn plan(_: &mut Launch) -> Result<Plan> {
    let (routes, variables) = redirect(&[ANTHROPIC, OPENAI, GEMINI], user::variable)?;
    Ok(Plan::proxy(Assignment { routes, network: network::usual(), ..Assignment::default() }, move |launch, proxy| {
        launch.command.envs(variables(proxy));
        Ok(())
    }))
}

/// Gives the variables that lead to a proxy, from its URL.
pub(super) type Redirection = Box<dyn Fn(&str) -> Vec<(&'static str, String)>>;

/// Routes to where the user has these providers, and the variables that put the proxy in their place.
pub(super) fn redirect(
    providers: &[Provider],
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(Routes, Redirection)> {
    let mut routes = Routes::default();
    let mut redirected = Vec::new();
    for provider in providers {
        let given = provider.variables.iter().find_map(|name| Some((*name, user::base_url(variable(name)?)?)));
        let regions = provider.regions.filter(|_| given.is_none()).cloned();
        let (name, url) = given.unwrap_or((provider.name, provider.default.to_owned()));
        let upstream = user::upstream(name, &url)?;
        redirected.push((provider.name, provider.variables, regions.is_none().then(|| upstream.clone())));
        routes.add_regional(provider.name, upstream, regions);
    }
    let variables = move |proxy: &str| {
        let url = |route: &str| format!("{proxy}/{route}");
        let outer = user::outer_routes(redirected.iter().map(|(route, _, upstream)| (url(route), upstream.as_ref())));
        let urls = redirected.iter().flat_map(|(route, names, _)| names.iter().map(|name| (*name, url(route))));
        urls.chain([(user::OUTER_ROUTES, outer)]).collect()
    };
    Ok((routes, Box::new(variables)))
}
